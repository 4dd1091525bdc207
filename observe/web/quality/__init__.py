"""The quality dashboard and its CSV export."""
