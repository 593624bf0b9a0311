"""The parts of memory.py."""
