"""Reports data check results as OpenLineage events, and gates pipelines on them."""
