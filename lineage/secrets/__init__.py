"""Recognises secrets in text. Every search here takes time in proportion to the length of the text."""
