"""What happened: the event log, and the datasets, jobs and runs that are folded from it."""
