"""The table of functions. Each declares how it treats rows, and how it runs for its argument types."""
