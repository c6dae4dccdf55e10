"""Checks that a model, a defense or a run can be trusted to give a meaningful figure.

A *check* is a function that returns a sentence on what is wrong, or an empty string. A failed check is either a
*fault*, which stops the work, or a *flag*, which is only reported. A *stack* is a list of defenses used together.

- `checklist` lists every check, and is what other folders call.
- `model_checks` tries a user's model on one batch, and `stack_checks` tries a stack for two steps of training.
- `defense_checks` trains a stack for a few epochs, through `short_runs`. `line_trace` finds the line at fault.
- `answer_checks` looks at the answers of a trained model.
- `command` is `leakboard check`, and `audit` is `leakboard audit`, which tests an epsilon.
"""
