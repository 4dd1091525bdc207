"""The pages for connecting a pipeline, and for what goes wrong with its events."""
