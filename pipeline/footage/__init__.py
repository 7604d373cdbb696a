"""A model run over images and videos: what `detect` and `collect` do."""
