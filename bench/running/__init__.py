"""How the work gets done: the store, the schedule, workers and progress."""
