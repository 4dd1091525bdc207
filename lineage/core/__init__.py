"""Ids and dataset names, which everything else builds on."""
