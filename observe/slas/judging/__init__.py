"""Decides whether each SLA was met, names what blocked a miss, and stores the verdicts."""
