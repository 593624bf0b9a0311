"""Plan nodes, one module for each operator family: its schema, and how it becomes stages."""
