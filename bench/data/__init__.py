"""Read, fetch, featurise and split graphs."""
