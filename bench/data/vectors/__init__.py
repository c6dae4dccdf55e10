"""A molecule's *vector*: its Morgan fingerprint followed by its descriptors. The model `mlp` reads these.

A vector is computed from the molecule's own atoms and bonds, and from nothing else in its table. RDKit could give the
same numbers, but it would take over ten times as long for the many edited molecules that attacks ask about, and a later
RDKit could change them under a trained model. Tests check that the two agree.

vector.py         Puts the vector together, for many molecules at once.
atom_table.py     The atoms and bonds as plain arrays, which all the others read.
morgan.py         The fingerprint.
descriptors.py    The descriptors, from `crippen.py`, `polar_surface.py`, `groups.py` and `paths.py`.
"""
