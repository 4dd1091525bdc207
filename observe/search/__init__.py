"""Search over datasets, columns, jobs, checks and exposures."""
