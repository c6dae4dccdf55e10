"""The built-in graph classifiers, their fused kernels, how any model is called, and the queries that it answers."""
