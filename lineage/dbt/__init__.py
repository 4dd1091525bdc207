"""Turns dbt's own files into OpenLineage events. It needs no database."""
