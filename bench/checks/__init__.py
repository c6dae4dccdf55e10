"""Checks that a model, a defense or a run can be trusted to give a meaningful figure.

`checklist` lists every check, and is what other folders call. The checks themselves are in `model_checks`,
`stack_checks`, `defense_checks` and `answer_checks`. `command` is `leakboard check`, and `audit` tests an epsilon.
"""
