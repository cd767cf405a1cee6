"""What a root stores: versions, their embedding tables, and users' histories."""
