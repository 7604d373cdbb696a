"""Saved predictions: our own lines, other tools' files, and joining them to labels."""
