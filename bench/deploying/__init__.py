"""Train one defended model on a whole table, keep it in a folder that can be handed on, and predict with it."""
