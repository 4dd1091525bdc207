"""What every feature shares: wording, errors in a user's input, and the Celery app."""
