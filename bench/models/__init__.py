"""The four graph classifiers, their tuned forward and backward pass, and the queries that they answer."""
