"""The pages. Views gather rows; the modules beside them shape rows for display."""
