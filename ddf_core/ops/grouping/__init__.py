"""Reducing rows by key: aggregates and distinct rows."""
