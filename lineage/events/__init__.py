"""OpenLineage JSON to plain typed facts. Nothing here touches Django."""
