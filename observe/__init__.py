"""What it means: checks, traces, incidents, SLAs and alerts. Also the Django project."""
