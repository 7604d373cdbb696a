"""Firesight: train a fire detector, run it on cameras, and score it independently."""

__version__ = "0.1.0"
