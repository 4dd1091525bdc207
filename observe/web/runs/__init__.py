"""The page of a run, and its raw events."""
