"""Suites, the plan, the store, and the processes that work through the plan."""
