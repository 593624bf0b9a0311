"""Columns that depend on other rows, and where those are computed."""
