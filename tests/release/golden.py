"""Fixed observations for the attacks: simulated models that lean towards the labels of their members."""

import numpy as np
import torch

from bench import Known, Oracle
from bench.data.splits import deal_quarters, trials
from tests.support import digits, observer_of

GRAPHS, ROUNDS = 120, 3


def simulated(graphs, member):
    """Labels a graph by the members whose mean features are near its own. In float64, so that processors agree."""
    centres = torch.stack([graphs.data(i).x.double().mean(0) for i in np.flatnonzero(member)])
    votes = torch.eye(graphs.classes, dtype=torch.float64)[graphs.y[member]]

    def predict(queries):
        means = torch.stack([x.double().mean(1) for x in queries.x])
        return (4 * (-8 * (means[:, :, None] - centres).norm(dim=-1)).exp() @ votes).log_softmax(-1)

    return predict


def verdict_of(attack):
    """On the model of round 0 and quarter 0."""
    graphs = digits().take(np.flatnonzero(digits().y < 3)[:GRAPHS])
    by_reference = attack.knowledge == "reference"

    def known(round_, quarter):
        quarters = deal_quarters(graphs.y, 0, round_)
        shown = np.arange(GRAPHS) if by_reference else trials(quarters, quarter)
        observer = observer_of(simulated(graphs, quarters == quarter), graphs)
        return Known(Oracle(observer, shown, attack.access, 1, "golden"), (quarters == quarter)[shown], round_)

    others = [known(r, q) for r in range(1, ROUNDS) for q in range(4)] if by_reference else [known(0, 2)]
    result = attack.run(known(0, 0).oracle, others)
    verdict = result[0] if isinstance(result, list) else result
    return {"score": np.asarray(verdict.score, float).tolist(), "threshold": np.asarray(verdict.threshold).tolist()}
