"""The ways in which attacks change graphs. `bench.attacks.edits` offers each of them as a kind of `Edit`.

A *change* is a function that makes one changed copy of each of many graphs at once. All changes have one signature:

    def change(graphs: Graphs, size: float, random: GraphRandom, data: Dataset) -> Graphs

    graphs  The graphs to change. They are not modified, and the result has their copies in the same order.
    size    How large the change is. Each change says what it means.
    random  The only source of randomness, so that every model is asked about the same copies.
    data    The dataset that the graphs are from. It gives the layout of the features, and *donors*: real graphs,
            nodes or edges from which a change borrows.

`structure.py` changes nodes and edges, `features.py` the nodes' features, and `atoms.py` molecules, in ways that leave
them valid. `surgery.py` has the steps that they share. The order in which a change draws its random numbers is part of
its result.
"""
