"""Deletes old history, where the operator has asked for that."""
