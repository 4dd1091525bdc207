"""Traces a failure to where it began, and from there to what it reaches."""
