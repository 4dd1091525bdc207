"""The search page, and the filter of the list of incidents."""
