"""What the pages of every noun share."""
