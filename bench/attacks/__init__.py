"""The membership inference attacks, and everything that they need to question a model.

An attack (`attack.py`) gives each graph a score that is higher for members. It reaches a model only through an
`Oracle` (`oracle.py`), which gets its answers from an `Observer` (`observer.py`). `experiment.py` runs one attack on
one target.

The attacks from the literature are in `published.py` and `glo_mia.py`. Leakboard's own are presets (`presets.py`) of
one learned attack (`learned.py`). `built_in.py` says which of them run by default.
"""
