"""Scripts that commands hand to a backend's launcher."""
