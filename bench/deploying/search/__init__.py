"""Choose the most useful defense that is likely to pass the gate, from the training molecules alone.

Terms:
    candidate: One setting of one defense, or of a stack of them.
    ladder: The candidates of one method, from the weakest to the strongest.
    fold: A fifth of the training molecules, which one model of a cross-validation does not train on.
    aim: The chance of passing the gate that a candidate must have to be preferred for its utility.

`command` has the steps of `leakboard train --max-leakage`. `ladders` lists the candidates, and `bisection` decides
which to try. `cross_validation` measures one, and `margin` turns those figures into its chance of passing. `advice` has
the sentences on what would help if there is no model.
"""
