"""Records and boards: from the attacks' scores to leakage, intervals, ranks and their files. It needs no torch.

Terms:
    entry: One defense setting on one dataset and model. Its *record* holds all that was measured on it.
    target: One of the entry's attacked models. `none` is the entry without a defense.
    track: Whether the attacker gets a model's answers ("served") or its weights ("released").
    protocol: The settings that entries must share to be ranked together, such as the data, splits and attacks.

`measured.py` describes what goes in. `record_builder.py` turns that into one entry's `Record`, with the figures that
`entry.py` and `leakage.py` work out. `intervals.py` gives every interval, from the tables that `blocks.py` lays out.
`board.py` sets records side by side, and `ranks.py` ranks them. `methods.py` compares whole methods at equal utility,
for `method_tables.py`, and `guarantees.py` lists those with differential privacy. `columns.py` declares every table,
column and flag. `migrations.py` and the two files named `earlier_*` read what earlier releases stored.
"""
