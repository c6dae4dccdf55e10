"""Train one defended model on a whole table of molecules, save it, and predict with it.

Terms:
    release: The plan for one model that is to be handed on: its molecules, its defenses and its first card.
    card: The file beside the weights that says how to use them. It says as little as it can about the table.
    rehearsal: A short training on made-up molecules, which shows before the real one whether a defense can be saved.

`release` plans the model, with the help of `rehearsal`, `features`, `scaling` and `public_molecules`. `training` trains
it, and `model_folder` saves its `card` and its `weights`. `model` loads it again, and `predicting` adds its predictions
to a table.
"""
