"""Search for each defense's best settings, and make boards of them.

A *method* is a defense, or a stack of defenses, with its parameters left open. A *trial* is one setting of a method,
measured as an ordinary entry but on another seed than the board's. Every method gets its trials by the same rule.

`axis`, `space`, `best_settings` and `search` are that rule, and train nothing. `trials` sets the searches of a suite
up, and `tuner` runs them. Three things use the tuner: `tune` writes a suite file of the chosen settings, `boards` makes
a whole board, and `submission` adds one method to a published board. What a tuning leaves behind, and how a run reads
it, is in `bench/protocol/tunings.py` and `bench/protocol/tuned_settings.py`.
"""
