"""How often the interval of `protection` holds the truth: `python -m tests.results.coverage`."""

import numpy as np
import pandas as pd

from bench.results.frontier import protection
from bench.results.methods import Comparison

TRIVIAL, UTILITY, LEAKAGE, ATTACKS = 0.17, 0.49, 0.92, 3
METHODS = {
    "idle": [(1, LEAKAGE)] * 4,
    "coin": [(kept, 0.5 + kept * (LEAKAGE - 0.5)) for kept in (0.9, 0.8, 0.7, 0.6)],
    "real": [(0.95, 0.82), (0.8, 0.72), (0.65, 0.66), (0.5, 0.6)],
}
"""The true utility kept and leakage of each entry."""


def simulated(method, rounds, rng):
    """With about the noise of ENZYMES. Some is the target's, for all entries, and some is shared with its sibling."""

    def noise(spread):
        return spread * (rng.normal(size=4 * rounds) + rng.normal(size=2 * rounds).repeat(2)) / np.sqrt(2)

    points = {"none": (1, LEAKAGE)} | {f"{method}(i={i})": point for i, point in enumerate(METHODS[method])}
    targets = dict(zip(("round", "quarter"), np.divmod(np.arange(4 * rounds), 4), strict=True))
    split, runs = (noise(0.03), noise(0.01)), []
    for spec, (kept, leakage) in points.items():
        own = {"defense": spec, "test_acc": TRIVIAL + kept * (UTILITY - TRIVIAL) + split[0] + noise(0.028), **targets}
        auc = leakage + split[1] + noise(0.012)
        runs += [pd.DataFrame(own | {"attack": i, "auc": auc - i / 100 + noise(0.008)}) for i in range(ATTACKS)]
    facts = {"leakage": LEAKAGE, "utility_metric": "accuracy", "trivial_utility": TRIVIAL}
    return Comparison(pd.DataFrame(facts, index=list(points)), pd.concat(runs))


def coverage(method, runs, rounds):
    truth, rng = protection(*np.array(METHODS[method]).T, np.array(LEAKAGE)), np.random.default_rng(0)
    intervals = (simulated(method, rounds, rng).interval(method) for _ in range(runs))
    return np.mean([low - 1e-9 <= truth <= high + 1e-9 for _, low, high in intervals])


if __name__ == "__main__":
    for name in METHODS:
        print(name, {rounds: coverage(name, 200, rounds) for rounds in (1, 5)})
