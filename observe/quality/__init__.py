"""Checks, their results, and the status of each table."""
