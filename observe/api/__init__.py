"""The HTTP API: OpenLineage in, and everything else out."""
