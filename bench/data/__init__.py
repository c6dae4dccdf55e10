"""Find a dataset, read it, clean it, and split it among the models.

Graphs pass through three containers:
    RawGraphs (`raw`): What a reader hands over, not yet cleaned.
    Graphs (`graphs`): Cleaned graphs in a few compact arrays.
    Dataset (`dataset`): `Graphs` with their labels, and with the encodings that turn them into a model's input.

Terms:
    attribute, category: A feature of a node or an edge that is a number, and one that is among a few kinds.
    task: One column of labels, where the labels are numbers or several yes/no answers and not one class a graph.
    replicates: The rows of a table that are the same molecule.
    note: A sentence that tells the user how the source was read.

`sources` finds a dataset, among others those of `catalogue`. `tu`, `pyg`, `digits` and `molecules` read it. `cleaning`
makes the `Dataset`: it encodes the `features`, finds duplicates by `identity`, and combines `replicates`. `splits` then
deals the graphs out. `label_types` has the formulas for each kind of label. A new format needs a reader that returns
`RawGraphs`, and a branch in `sources.read_source`.

For a table of molecules, `smiles_column` and `label_search` choose the columns, and `chemistry` parses the SMILES.
`labels` reads the labels, and leads to the modules for classes, measurements, units and the like. `vectors` gives
each molecule the fingerprint and descriptors that `mlp` reads. `public_molecules` reads a file of public molecules,
with `molecule_forms` to find the secret ones in it and `one_hot_columns` to give them a model's columns.
"""
