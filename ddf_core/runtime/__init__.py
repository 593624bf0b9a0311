"""Everything between a plan and an engine: FILEs, tasks, stages, shuffles and sessions."""
