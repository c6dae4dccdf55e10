"""Records and boards: from the attacks' scores to leakage, intervals, ranks and their files. It needs no torch.

`measured.py` describes what goes in. `recording.py` turns that into one entry's `Record`, with the figures that
`entry.py` and `leakage.py` work out. `board.py` sets records side by side, `ranking.py` ranks them, and `methods.py`
compares whole methods at equal utility. `columns.py` declares every table, column and flag.
"""
