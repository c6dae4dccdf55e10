"""Give each method the same trials on a seed of their own, and write its best settings to a suite."""
