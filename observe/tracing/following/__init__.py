"""Follows the failing rows upstream by their keys, and asks the warehouse what changed in what they depend on."""
