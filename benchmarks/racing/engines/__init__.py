"""The workloads in each engine's own words."""
