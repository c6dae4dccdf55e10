"""`bench.results.leakage` as a loop, for attacks that rest on equally many graphs."""

import numpy as np


def held_out(aucs, size):
    """`aucs` has each attack's AUC on each target. Each `size` targets in a row are a fold."""
    found = []
    for start in range(0, len(next(iter(aucs.values()))), size):
        fold = slice(start, start + size)
        both_ways = [way for own in aucs.values() for way in (own, 1 - own)]
        found.extend(max(both_ways, key=lambda own: np.delete(own, fold).mean())[fold])
    return np.mean(found)


def delong_error(members, others):
    """Return DeLong's standard error of an AUC, from every pair of a member's score and a non-member's."""
    wins = np.array([[(member > other) + (member == other) / 2 for other in others] for member in members])
    return np.sqrt(wins.mean(1).var() / len(members) + wins.mean(0).var() / len(others))
