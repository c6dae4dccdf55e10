"""The membership inference attacks, and everything that they need to question a model.

Terms:
    target: The model under attack. A *round* splits the data into four quarters and trains one model on each, and each
        of those is the target in turn.
    shadow model, reference models: Models that the attacker trained itself, and whose members it therefore knows.
    edit: A way to make changed copies of a graph, such as dropping some nodes.
    task: One label column, if the labels are numbers or yes/no values.
    trial: A cheap first look, on the attacker's own models, at whether some queries are worth making.

An attack (`attack.py`) gives each graph a score that is higher for members. It reaches a model only through an
`Oracle` (`oracle.py`), which gets its answers from an `Observer` (`observer.py`). `experiment.py` runs one attack on
one target.

The attacks from the literature are in `published.py` and `glo_mia.py`. Leakboard's own are presets (`presets.py`) of
one learned attack (`learned.py`), which reads `signals.py`, `influence.py` and `public_trace.py` from answers, and
`weights.py` from weights. `built_in.py` says which attacks run by default.
"""
