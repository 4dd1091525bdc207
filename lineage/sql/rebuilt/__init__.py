"""Builds SQL for a warehouse from the parsed SQL of an event. The event's own text never reaches a warehouse."""
