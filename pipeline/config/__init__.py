"""Typed keys, and the way to them from words, files and Python through Hydra."""
