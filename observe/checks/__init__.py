"""The checks that this product runs through a connection, and those that it suggests. Their results are events."""
