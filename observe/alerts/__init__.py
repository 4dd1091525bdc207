"""Decides who hears of each change, writes the message and delivers it."""
