"""The parts of `race.py`. What an engine's process imports needs only that engine's own packages."""
