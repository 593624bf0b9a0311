"""Conformance targets that take more than a backend's name. Each module's `opened()` gives a session."""
