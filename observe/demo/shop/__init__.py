"""A small web shop: its data, its pipeline, its checks and what went wrong."""
