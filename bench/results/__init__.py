"""Metrics, tables, ranking, figures and the report."""
