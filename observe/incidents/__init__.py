"""One incident for each cause, and what people do about it."""
