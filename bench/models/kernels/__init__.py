"""The built-in models' message passing and readout, one graph at a time so that it stays in cache.

A model is a chain of stages. Most are `h' = relu(A (h W) + b)`, and differ in A:

    GCN       symmetric normalisation with self-loops
    GAT       attention over the neighbours and the node itself
    SAGE      the neighbours' mean; `h R` is added
    GIN       the neighbours' sum and (1 + eps) of the node
    DENSE     A = I: a layer of an MLP
    LINEAR    the same without the ReLU
    MESSAGES  GINE's sum, of `relu(h + e W + b)` over the edges e and (1 + eps) of the node

Products skip zeros, which most of a one-hot input and of a ReLU's output are. Working graph by graph also makes
per-graph gradients free: they are the same sums, kept apart.

A row holds BLOCK numbers. A wider model has one plane of such rows for each block, and the last is padded with zeros.
"""
