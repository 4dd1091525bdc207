"""SLAs: judging them, and forecasting whether they will be met."""
