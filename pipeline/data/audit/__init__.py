"""What is in a dataset, what is wrong with it, and which of its images are related."""
