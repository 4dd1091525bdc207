"""Signing in, and the settings for profiles, users and tokens."""
