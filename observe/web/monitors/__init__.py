"""The pages for anomalies, monitors and their rules."""
