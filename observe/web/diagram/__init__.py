"""Lineage as cards and wires, for the explorer and for the path of an incident."""
