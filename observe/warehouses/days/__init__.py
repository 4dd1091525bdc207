"""Profiles a table day by day, from its time column. One query reads any number of days."""
