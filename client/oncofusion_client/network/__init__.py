"""A hospital's one connection, outward to its coordinator."""
