"""Turns the event log into rows. The same events give the same rows, in any order and with any repeats."""
