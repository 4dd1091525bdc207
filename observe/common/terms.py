"""Words that packages in several layers share."""

PRODUCTION = "production"  # This is the environment of whatever no pattern assigns to another.
