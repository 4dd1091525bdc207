"""Random faults in whole projects that are built on PostgreSQL, and how often the trace finds each origin."""
