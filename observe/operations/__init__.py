"""Serving, upgrades, backup and health."""
