"""The flow from the event log to incidents, with import, rebuild and retention."""
