"""From a scan to its completion: the pipeline, merging, and batches."""
