"""A regular package, so that a dependency's stray `tests` cannot take its place."""
