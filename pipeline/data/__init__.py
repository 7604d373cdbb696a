"""Datasets and prediction files: reading, checking, splitting and staging."""
