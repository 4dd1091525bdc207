"""What a change to a table or a column would break."""
