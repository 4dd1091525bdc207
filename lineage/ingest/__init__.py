"""Takes events from requests and files, and stores them durably in the event log."""
