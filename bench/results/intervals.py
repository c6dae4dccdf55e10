"""The 95% interval of any figure.

A figure is a mean over some models, each judged on many graphs. It varies for two reasons: other graphs might have
been drawn, and another training gives another model. To see both, the graphs are dealt into *blocks*, and the figure is
laid out as a table with a row for each target (an attacked model) and a column for each block. A cell is what those two
alone would suggest, and the figure is the mean of the cells. A two-way analysis of variance of the table gives its
standard error. Radiologists use the same method for the AUC of several readers who see the same cases (Dorfman, Berbaum
and Metz, 1992).

The difference of two entries' tables is the table of their difference, so the same estimator pairs them.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy import special


class Estimate(NamedTuple):
    """A figure, and the ends of its 95% interval."""

    value: float
    low: float
    high: float

    @property
    def positive(self) -> bool:
        """Whether the whole interval lies above 0."""
        return bool(self.low > 1e-9)

    def clipped(self, least: float, most: float = 1) -> "Estimate":
        """Return the estimate with its three numbers held between two limits."""
        return Estimate(*np.clip(self, least, most))

    def columns(self, name: str) -> dict[str, float]:
        """Return the three numbers as the columns `name`, `name_lo` and `name_hi`."""
        return {name: self.value, f"{name}_lo": self.low, f"{name}_hi": self.high}


class StandardError(NamedTuple):
    """A standard error, and its degrees of freedom, which say how well it is known itself."""

    size: float
    freedom: float

    @property
    def quantile(self) -> float:
        """How many standard errors a 95% interval reaches to either side, by Student's t-distribution."""
        return special.stdtrit(self.freedom, 0.975)

    def around(self, value: float) -> Estimate:
        """Return the value with its 95% interval."""
        margin = self.quantile * self.size
        return Estimate(value, value - margin, value + margin)

    def around_rate(self, rate: float, most_trials: float) -> Estimate:
        """Return a rate with its 95% interval, which stays between 0 and 1 and is longer towards 0.5.

        This is Wilson's interval, for the number of coin tosses that would give the rate this standard error.

        Args:
            rate: An AUC, or a share of the members.
            most_trials: A limit to that number. Scores that all tie show no variance, yet they prove little.
        """
        trials = most_trials
        if 0 < rate < 1 and self.size != 0:
            trials = np.minimum(rate * (1 - rate) / self.size**2, most_trials)
        width = self.quantile**2 / trials
        margin = np.sqrt(width * rate * (1 - rate) + width**2 / 4)
        return Estimate(rate, (rate + width / 2 - margin) / (1 + width), (rate + width / 2 + margin) / (1 + width))


def standard_error(table: np.ndarray) -> StandardError:
    """Return the standard error of the mean of a table.

    Args:
        table: The cells, [targets, blocks]. A row with a NaN is left out. Records of protocols 1 and 2 have no blocks,
            and so give one column. Their variance over the targets is doubled, as a guess at what the graphs add.
    """
    table = table[~np.isnan(table).any(axis=1)]
    targets, blocks = table.shape
    if targets == 0 or table.size == 1:
        return StandardError(np.nan, np.nan)
    if blocks == 1:
        return StandardError(np.sqrt(2 * table.var(ddof=1) / targets), targets - 1)

    over_blocks = table.mean(axis=0).var(ddof=1) / blocks
    if targets == 1:
        return StandardError(np.sqrt(over_blocks), blocks - 1)

    # The targets also differ through the noise of single cells, which the variance over the blocks has counted already.
    over_targets = table.mean(axis=1).var(ddof=1) / targets
    residuals = table - table.mean(axis=0) - table.mean(axis=1, keepdims=True) + table.mean()
    cell_noise = (residuals**2).sum() / ((targets - 1) * (blocks - 1)) / table.size
    variance = over_blocks + max(over_targets - cell_noise, 0)

    # The more of the variance rests on the few targets, the less well it is known (Hillis, 2007).
    freedom = (targets - 1) * max(variance / max(over_targets, 1e-24), 1) ** 2
    return StandardError(np.sqrt(variance), min(freedom, blocks - 1))


def error_of_sum(errors: Iterable[StandardError]) -> StandardError:
    """Return the standard error of a sum of independent figures, with Satterthwaite's degrees of freedom."""
    sizes, freedoms = np.array(list(errors), float).T
    variance = (sizes**2).sum()
    if variance < 1e-24:
        return StandardError(0.0, freedoms.max())
    return StandardError(np.sqrt(variance), variance**2 / (sizes**4 / freedoms).sum())


def mean_with_interval(table: np.ndarray) -> Estimate:
    """Return the mean of a table [targets, blocks] with its 95% interval. Rows with a NaN are left out."""
    cells = table[~np.isnan(table).any(axis=1)]
    return standard_error(cells).around(cells.mean() if cells.size else np.nan)
