"""Compiled loops for the built-in models' message passing and readout, and for their gradients.

On graphs of a few dozen nodes, PyG spends most of its time between operations. The kernels instead take one graph at a
time through the whole model, so that it stays in the processor's cache. Their products skip zeros, which most of a
one-hot input and of a ReLU's output are. Working graph by graph also makes per-graph gradients free: they are the same
sums, kept apart. PyG's layers define the result, and tests/models/test_gnn.py holds the kernels to it.

**Stages.** To the kernels, a model is a chain of *stages* followed by a readout. The linear head is left to torch. With
h as its input, one row for each node, most stages compute `relu(A (h W) + b)`. They differ in the adjacency matrix A:

    GCN       A is normalised symmetrically, with self-loops.
    GAT       A is the attention over the neighbours and the node itself.
    SAGE      A takes the neighbours' mean, and the node's own `h R` is added before the ReLU.
    GIN       A takes the neighbours' sum, and (1 + eps) times the node itself.
    DENSE     A is the identity: this is a layer of an MLP.
    LINEAR    The same as DENSE, without the ReLU.
    MESSAGES  GINE's sum of `relu(h + e W + b)` over the incoming edges e, plus (1 + eps) times the node itself.

A layer of GCN, GAT or GraphSAGE is one stage. A layer of GIN is GIN and DENSE, and one of GINE is MESSAGES, DENSE and
DENSE.

**Rows, tables and planes.** A *row* is BLOCK numbers, which the processor holds in its vector registers. A *table* is
an array [rows, BLOCK]. A model that is wider than BLOCK has its columns cut into blocks, with one table, its *plane*,
for each. The last plane is padded with zeros. So most arrays here are [planes, rows, BLOCK].

**The files**, each of which builds on those above it:

    arrays.py    The arrays that the kernels read and write, and how graphs are put into them.
    rows.py      The operations on one row.
    products.py  Products of a vector and a matrix, made of those operations.
    forward.py   The forward pass, which gives each graph's embedding and leaves a tape.
    backward.py  The backward pass, which reads the tape and gives the weights' gradient.

`bench/models/fused.py` allocates the arrays and calls the kernels. Nothing here checks bounds. After an edit to any of
these files, the first use compiles them all anew, which takes some ten seconds.
"""
