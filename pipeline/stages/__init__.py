"""A module for each command: `Config`, a result, and `main(config, run)` from the one to the other."""
