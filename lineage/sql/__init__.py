"""What SQL text says about tables and columns."""
