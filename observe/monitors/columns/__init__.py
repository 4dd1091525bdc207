"""The monitors of profiled columns. A table's columns are judged together, so that one fault is one anomaly."""
