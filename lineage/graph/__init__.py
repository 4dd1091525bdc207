"""Walks over tables and columns."""
