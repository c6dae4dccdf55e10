"""What is measured: a suite becomes cells, experiments and tasks, and their records become tables."""
