"""Estimates when the next delivery will arrive, and marks an SLA at risk if that is probably too late."""
