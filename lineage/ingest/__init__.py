"""From a request or a file to a durable row in the event log."""
