"""What a score means: thresholds, rates by image, leaks for a model, and the result types."""
