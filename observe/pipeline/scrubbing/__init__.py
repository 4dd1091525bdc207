"""Treats what an earlier release stored as this one would have: secrets are redacted, and future times corrected.

Migrations call this with the models of their own time, so it serves an upgrade and the restore of a backup alike.
"""
