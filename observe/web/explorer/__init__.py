"""The lineage explorer."""
