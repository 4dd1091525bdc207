"""Search over datasets, columns, jobs and checks."""
