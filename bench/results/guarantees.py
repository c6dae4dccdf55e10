"""The entries whose differential privacy is strong enough to guarantee something, and the table `guarantees.csv`."""

import numpy as np
import pandas as pd

from bench.results.tables import table

BUDGETS = (1, 3, 8)
"""The values of epsilon by which the table groups its entries."""
MOST_EPSILON = BUDGETS[-1]
"""A larger epsilon guarantees nothing. Even this one allows a leakage of 0.9997."""


def budget_of(epsilon: float) -> int | None:
    """Return the smallest of `BUDGETS` that an epsilon stays within, or None if it is larger than all or is NaN."""
    return next((budget for budget in BUDGETS if round(epsilon, 6) <= budget), None)


def leakage_bound(epsilon: np.ndarray, delta: np.ndarray) -> np.ndarray:
    """Return the highest AUC that any attack can have against (epsilon, delta)-differential privacy.

    The guarantee holds an attack's ROC curve under two lines: TPR = delta + exp(epsilon) * FPR, and its mirror image
    about the falling diagonal. This is the area under the lower of the two.
    """
    return 1 - (1 - delta) ** 2 / (1 + np.exp(epsilon))


def guarantees_table(leaderboard: pd.DataFrame) -> pd.DataFrame:
    """Return the table `guarantees.csv` of a board, from its leaderboard."""
    entries = leaderboard[leaderboard.guarantee.fillna(False) & leaderboard.leakage.notna()]
    entries = entries.assign(
        budget=entries.epsilon.map(budget_of),
        collapsed=entries["flags"].str.contains("collapsed"),
        leakage_bound=leakage_bound(entries.epsilon, entries.delta),
        workload=entries.groupby(["dataset", "model"], sort=False).ngroup(),
    )
    return table("guarantees", entries.sort_values(["workload", "budget", "utility"], ascending=[True, True, False]))
