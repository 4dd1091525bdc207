"""The list of datasets and the page of each."""
