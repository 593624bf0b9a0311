"""Expressions: a small tree of terms, the functions that they call, and their compilation to Polars."""
