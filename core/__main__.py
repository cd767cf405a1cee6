from a2dcdr.cli.main import main

main()
