"""The built-in models, how any model is called, and how a trained model answers questions.

mlp.py        The built-in model for molecules, on their fingerprints and descriptors.
gnn.py        The five built-in GNNs. PyG's layers hold their weights and define their results.
kernels/      Compiled loops that compute the same results several times faster on a CPU.
fused.py      The bridge between the two: it packs a model's weights and graphs into the kernels' arrays.
as_built.py   Notices when a defense has altered a model, so that the kernels no longer describe it.
calling.py    Calls any model, built in or the user's, on a batch.
embedding.py  Finds a model's last layer and what reaches it.
queries.py    `Queries`, which is what an attack asks, and `Predictor`, which is what answers.
predictor.py  Makes a `Predictor` of a trained model.
union.py      Many graphs with their feature matrices in one set of arrays.
copy_table.py The compact form of `Queries`: a union with the features of each graph's copies.
draws.py      Random numbers for dropout and for perturbed copies.
"""
