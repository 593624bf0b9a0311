"""The COMPSs backend."""
