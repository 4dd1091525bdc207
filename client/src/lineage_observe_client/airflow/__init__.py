"""Airflow: the Great Expectations extractor, the gate operator, and the plugin behind them."""
