"""Records and boards: from the attacks' scores to leakage, intervals, ranks and their files. It needs no torch.

Terms:
    entry: One defense setting on one dataset and model. Its *record* holds all that was measured on it.
    target: One of the entry's attacked models. `none` is the entry without a defense.
    track: Whether the attacker gets a model's answers ("served") or its weights ("released").
    protocol: The settings that entries must share to be ranked together, such as the data, splits and attacks.

`measured.py` describes what goes in. `record_builder.py` turns that into one entry's `Record`, with the figures that
`entry.py` and `leakage.py` work out. `board.py` sets records side by side, `ranks.py` ranks them, and `methods.py`
compares whole methods at equal utility. `columns.py` declares every table, column and flag.
"""
