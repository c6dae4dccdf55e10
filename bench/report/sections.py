"""The part of a board that is ranked together: one dataset and model."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from bench.results.board import Results
from bench.results.entry import has_rare_class
from bench.results.methods import Comparison
from bench.results.metrics import mirrored
from bench.results.names import method_of

UTILITY_NAMES = {"accuracy": "test accuracy", "roc_auc": "test ROC-AUC", "r2": "test R²"}
NO_REFERENCES = (
    "Only the weak attacks ran, those with one shadow model, so the true leakage is likely higher and the order may "
    "change. The attacks with reference models need --rounds 3 or more."
)
NO_EDITS = "No attack on edited graphs ran, so a defense that recognises its members can look safer than it is."
NO_WEIGHTS = "No attack had the weights, so these figures say nothing about a model that you publish."


@dataclass(frozen=True, eq=False)
class Section:
    dataset: str
    model: str
    results: Results

    def rows_of(self, name: str) -> pd.DataFrame:
        """Of a table, in the clean pool if it has pools."""
        frame = getattr(self.results, name)
        own = (frame.dataset == self.dataset) & (frame.model == self.model)
        return frame[own & (frame.pool == "clean") if "pool" in frame else own]

    @property
    def title(self) -> str:
        return f"{self.dataset}, {self.model}"

    @cached_property
    def board(self) -> pd.DataFrame:
        """In rank order."""
        return self.rows_of("leaderboard").sort_values("rank", kind="stable")

    @cached_property
    def measured(self) -> pd.DataFrame:
        """The entries that did not fail, indexed by defense."""
        return self.board[self.board.leakage.notna()].set_index("defense")

    @cached_property
    def attacks(self) -> pd.DataFrame:
        attacks = self.rows_of("attacks")
        return attacks[attacks.defense.isin(self.measured.index)]

    @cached_property
    def methods(self) -> pd.DataFrame:
        """Those that have a protection, the best first."""
        methods = self.rows_of("methods")
        return methods[methods.protection.notna() & (methods.method != "none")]

    @cached_property
    def comparison(self) -> Comparison:
        return Comparison([self.results.workloads[self.dataset, self.model]])

    @property
    def by_methods(self) -> bool:
        """Whether methods say more than entries do."""
        return bool((self.methods.entries > 1).any())

    @property
    def none(self) -> pd.Series | None:
        return self.measured.loc["none"] if "none" in self.measured.index else None

    @cached_property
    def marked_class(self) -> str:
        """The one to show beside an overall figure: "rare", or "worst" where no class is twice another."""
        return "rare" if has_rare_class(self.rows_of("classes").groupby("class").members.max()) else "worst"

    @property
    def utility_name(self) -> str:
        return UTILITY_NAMES[self.board.utility_metric.iloc[0]]

    @cached_property
    def best_entries(self) -> pd.DataFrame:
        """Each method's best ranked, indexed by method."""
        board = self.measured.reset_index()
        return board.assign(method=board.defense.map(method_of)).drop_duplicates("method").set_index("method")

    @cached_property
    def tail_attacks(self) -> pd.Series:
        """For each entry, the attack that finds most at 1% false positives. Of several, or none, the worst."""
        ranked = self.attacks.assign(strength=mirrored(self.attacks.auc)).query("access != 'weights'")
        ranked = ranked.sort_values(["tpr_at_1pct_fpr", "strength"], ascending=False, kind="stable")
        return ranked.drop_duplicates("defense").set_index("defense").attack

    @property
    def warnings(self) -> list[str]:
        """Which of the stronger kinds of attack are missing."""
        if self.attacks.empty:
            return []
        referenced = (self.attacks.knowledge == "reference").any()
        edited = self.attacks.asks_about.str.contains("edited").any()
        opened = (self.attacks.access == "weights").any()
        return [NO_REFERENCES] * (not referenced) + [NO_EDITS] * (not edited) + [NO_WEIGHTS] * (not opened)

    @property
    def caption(self) -> str:
        first = self.board.iloc[0]
        floors = (
            f"Accuracy of the majority class: {first.majority_acc:.3f}; "
            f"from the node count alone: {first.size_acc:.3f}."
        )
        if pd.isna(first.majority_acc):
            floors = "Utility is the mean over the tasks, and each task counts as a class."
        return f"{self.board.n_models.max()} targets an entry, with 95% intervals. {floors}"


def sections(results: Results) -> Iterator[Section]:
    for dataset, model in results.leaderboard[["dataset", "model"]].drop_duplicates().itertuples(index=False):
        yield Section(dataset, model, results)


def overall_methods(results: Results) -> pd.DataFrame:
    """Those that have a protection over several workloads, the best first."""
    return results.overall.dropna(subset="protection").query("method != 'none'")


def warnings_of(some: Iterable[Section]) -> dict[str, list[str]]:
    """Each warning, with the titles of the sections that it is for."""
    titles: dict[str, list[str]] = {}
    for section in some:
        for warning in section.warnings:
            titles.setdefault(warning, []).append(section.title)
    return titles
