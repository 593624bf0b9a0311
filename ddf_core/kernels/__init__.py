"""What an operator does to one batch, with no knowledge of plans or tasks."""
