"""Learns what is usual for each table and job from its own history, and finds the stretches that are not."""
