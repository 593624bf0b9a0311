"""Joins: the node, its strategies and tasks, and filters by its keys."""
