"""What is usual for one series of values. Nothing here reads the database or the clock, and times are in seconds."""
