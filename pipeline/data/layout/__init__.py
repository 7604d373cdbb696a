"""Where a dataset keeps its images, labels, classes and splits. Nothing here knows one label format from another."""
