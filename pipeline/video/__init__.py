"""Frames in and out: sources, cameras, the H.264 writer and the overlay."""
