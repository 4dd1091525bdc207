"""Great Expectations. Importing this package does not import GX, whose 0.x and 1.x differ."""
