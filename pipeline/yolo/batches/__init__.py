"""Training batches whose geometry is explicit, so that pixels, labels and a teacher's maps are all warped alike."""
