"""Train one defended model on a table of molecules, measure it, save it, and predict with it.

Terms:
    release: The plan for one model that is to be handed on: its molecules, its defenses and its first card.
    card: The file beside the weights that says how to use them. It says as little as it can about the table.
    rehearsal: A very short training, which shows before the real one whether a defense can be saved.
    held-out molecules: Those that the model does not train on, so that it can be measured.
    evidence: What was measured about the model. It has a folder of its own.
    gate: The decision whether the measured leakage is under the user's limit.

`release` plans the model, with the help of `rehearsal`, `features` and `scaling`. `holdout` splits the table, and
`search` chooses the defense if the user named none. `shipping` takes the remaining steps. In those, `training` trains
the model, `measuring` and `utility` measure it, `model_folder` saves its `card` and its `weights`,
`evidence_folder` saves its `evidence` and `evidence_page`, and `summary` shows it in the terminal. `model` loads it
again, and `predicting` adds its predictions to a table.
"""
