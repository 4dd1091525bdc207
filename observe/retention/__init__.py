"""Opt-in pruning of old history."""
