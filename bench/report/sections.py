"""A board cut into sections, one for each dataset and model. Only the entries of one section are ranked together."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from bench.report import glossary
from bench.results import class_names
from bench.results.board import Results
from bench.results.entry import has_rare_class
from bench.results.methods import Comparison
from bench.results.metrics import mirrored
from bench.results.names import group_word
from bench.results.tables import Row, rows_of
from bench.results.weight_leaks import class_excess

UTILITY_NAMES = {"accuracy": "test accuracy", "roc_auc": "test ROC-AUC", "r2": "test R²"}

EARLIER_PROTOCOL = "An earlier version measured this, with weaker attacks and rougher intervals."

# The warnings that a section gets when one of the stronger kinds of attack did not run.
NO_REFERENCES = (
    "Only the weak attacks ran, those with one shadow model, so the true leakage is likely higher and the order may "
    "change. The attacks with reference models need --rounds 3 or more."
)
NO_EDITS = "No attack on edited graphs ran, so a defense that recognises its members can look safer than it is."
NO_WEIGHTS = "No attack had the weights, so these figures say nothing about a model that you publish."
NO_WEIGHTS_BY_CLASS = (
    "The weights' leakage was not measured within each class or task. One of those can leak far more than the overall "
    "figure shows."
)

FAR_MORE = 0.1
"""A class or task leaks far more than the overall figure says if its AUC is at least this much higher."""


@dataclass(frozen=True, eq=False)
class Section:
    """The part of a board that is about one dataset and one model.

    Attributes:
        dataset: The dataset's name.
        model: The model's name.
        results: The whole board.
    """

    dataset: str
    model: str
    results: Results

    def rows_of(self, table_name: str) -> pd.DataFrame:
        """Select this section's rows from one of the board's tables.

        Args:
            table_name: An attribute of `Results`, such as "attacks".

        Returns:
            The rows, without those of the models that were trained with mislabelled canaries.
        """
        table = getattr(self.results, table_name)
        is_selected = (table.dataset == self.dataset) & (table.model == self.model)
        if "pool" in table:
            is_selected &= table.pool == "clean"
        return table[is_selected]

    @property
    def title(self) -> str:
        """The section's heading, such as "ENZYMES, gcn"."""
        return f"{self.dataset}, {self.model}"

    @property
    def heading(self) -> str:
        """The section's name for readers, such as "ENZYMES with GCN"."""
        return f"{self.dataset} with {glossary.model_title(self.model)}"

    @property
    def short_heading(self) -> str:
        """The dataset's name alone, or the whole heading if the board has that dataset with several models."""
        datasets = [dataset for dataset, _ in self.results.workloads]
        return self.dataset if datasets.count(self.dataset) == 1 else self.heading

    @property
    def search_text(self) -> str:
        """The words by which a page's filter finds the section. A page separates such texts by "|"."""
        return f"{self.dataset} {self.model} {glossary.model_title(self.model)}".replace("|", " ")

    @cached_property
    def entries(self) -> pd.DataFrame:
        """The section's rows of `leaderboard.csv`, in the order of their rank."""
        return self.rows_of("leaderboard").sort_values("rank", kind="stable")

    @cached_property
    def entry_rows(self) -> list[Row]:
        """The same rows as dictionaries, without their empty cells."""
        return rows_of(self.entries)

    @cached_property
    def method_rows(self) -> dict[str, Row]:
        """All of the section's rows of `methods.csv` in that form, by their methods."""
        return {row["method"]: row for row in rows_of(self.rows_of("methods"))}

    @cached_property
    def measured(self) -> pd.DataFrame:
        """The entries that did not fail, indexed by the SPEC of their defense."""
        return self.entries[self.entries.leakage.notna()].set_index("defense")

    @cached_property
    def attacks(self) -> pd.DataFrame:
        """The rows of `attacks.csv` for the entries that did not fail."""
        attacks = self.rows_of("attacks")
        return attacks[attacks.defense.isin(self.measured.index)]

    @cached_property
    def methods(self) -> pd.DataFrame:
        """The rows of `methods.csv` for the defenses whose protection could be measured. The best comes first."""
        methods = self.rows_of("methods")
        return methods[methods.protection.notna() & (methods.method != "none")]

    @cached_property
    def comparison(self) -> Comparison:
        """The comparison of this section's methods, against an attacker who gets the model's answers."""
        return Comparison([self.results.workloads[self.dataset, self.model]])

    @property
    def has_several_settings(self) -> bool:
        """Whether any method has several entries. If not, a table of methods would only repeat the entries."""
        return bool((self.methods.entries > 1).any())

    @cached_property
    def undefended(self) -> Row | None:
        """The row of the entry `none`, or None if the model without a defense was not measured."""
        for entry in self.entry_rows:
            if entry["defense"] == "none" and "leakage" in entry:
                return entry
        return None

    @cached_property
    def class_to_highlight(self) -> str:
        """Which class to show beside an overall figure: "rare" if one is much smaller than another, or else "worst"."""
        members = self.rows_of("classes").groupby("class").members.max()
        return "rare" if has_rare_class(members) else "worst"

    @cached_property
    def group_count(self) -> int:
        """The number of classes or tasks within which the leakage was measured."""
        return self.rows_of("classes")["class"].nunique()

    @cached_property
    def group_word(self) -> str:
        """What the leakage is broken down by: "class", or "task" if the labels are numbers or yes/no tasks."""
        return group_word(self.entries.iloc[0])

    def class_title(self, name: str) -> str:
        """Say what a class or task stands for, such as "active" for the class that HIV's table calls 1."""
        return class_names.class_title(name, self.dataset, self.results)

    def describe_class(self, name: str) -> str:
        """Name a class or task within a sentence, as in "class 3" or "the class “active”"."""
        return class_names.describe_class(self.class_title(name), self.group_word)

    @cached_property
    def utility_name(self) -> str:
        """The measure of utility in words, such as "test accuracy"."""
        return UTILITY_NAMES[self.entries.utility_metric.iloc[0]]

    @cached_property
    def best_entries(self) -> pd.DataFrame:
        """The best ranked entry of each method, indexed by the method."""
        return self.measured.reset_index().drop_duplicates("method").set_index("method")

    def leading_entries(self, most: int) -> list[str]:
        """Choose the entries for a figure that has room for only so many.

        Args:
            most: The most entries to choose.

        Returns:
            The SPECs of all measured entries if they fit. Otherwise, those of `none` and of the best entry of each of
            the best methods.
        """
        if len(self.measured) <= most:
            return list(self.measured.index)
        best = list(self.best_entries.defense)
        if self.undefended is not None and "none" not in best[:most]:
            return [*best[: most - 1], "none"]
        return best[:most]

    @cached_property
    def best_attacks_at_1pct_fpr(self) -> pd.Series:
        """For each entry, the attack on answers that finds the most members at 1% false positives.

        If several tie, or that rate could not be measured, it is the one with the highest AUC.
        """
        attacks = self.attacks.assign(strength=mirrored(self.attacks.auc)).query("access != 'weights'")
        ranked = attacks.sort_values(["tpr_at_1pct_fpr", "strength"], ascending=False, kind="stable")
        return ranked.drop_duplicates("defense").set_index("defense").attack

    @cached_property
    def hidden_weight_leaks(self) -> pd.DataFrame:
        """The entries whose weights are shown to leak one class or task, and far more than their overall figure says.

        These are rows of `leaderboard.csv`, with the further column `excess` for how much more.
        """
        entries = self.measured.reset_index()
        columns = ["weights_leakage", "weights_worst_class_leakage", "weights_worst_class_leakage_lo"]
        entries["excess"] = [class_excess(*values) for values in entries[columns].to_numpy(float)]
        return entries[entries.excess >= FAR_MORE]

    @cached_property
    def hidden_weight_leak_rows(self) -> list[Row]:
        """The same rows as dictionaries."""
        return self.hidden_weight_leaks.to_dict("records")

    @cached_property
    def warnings(self) -> list[str]:
        """A warning if the figures are of an earlier protocol, and one for each stronger attack that did not run."""
        if self.attacks.empty:
            return []
        warnings = []
        if not self.results.workloads[self.dataset, self.model].has_blocks:
            warnings.append(EARLIER_PROTOCOL)
        if not (self.attacks.knowledge == "reference").any():
            warnings.append(NO_REFERENCES)
        if not self.attacks.asks_about.str.contains("edited").any():
            warnings.append(NO_EDITS)
        if not (self.attacks.access == "weights").any():
            warnings.append(NO_WEIGHTS)
        has_only_overall_figure = (
            self.measured.weights_leakage.notna() & self.measured.weights_worst_class_leakage.isna()
        )
        if has_only_overall_figure.any() and self.group_count > 1:
            warnings.append(NO_WEIGHTS_BY_CLASS)
        return warnings

    @property
    def caption(self) -> str:
        """The text under the table of entries. It says what the figures rest on, and what utility is trivial."""
        if self.measured.empty:
            return "Every entry failed."
        first = self.measured.iloc[0]
        sentences = [f"Each figure rests on {self.measured.n_models.max()} models, and ranges are 95% intervals."]
        if self.group_word == "task" and self.group_count > 1:
            sentences.append("Utility is the mean over the tasks.")
        if first.utility_metric == "accuracy":
            sentences.append(
                f"A constant answer has an accuracy of {first.majority_acc:.3f}, "
                f"and a guess from the node count alone {first.size_acc:.3f}."
            )
        return " ".join(sentences)


def sections(results: Results) -> Iterator[Section]:
    """Cut a board into its sections.

    Args:
        results: The board.

    Yields:
        A section for each dataset and model, in the order of the leaderboard.
    """
    workloads = results.leaderboard[["dataset", "model"]].drop_duplicates()
    for dataset, model in workloads.itertuples(index=False):
        yield Section(dataset, model, results)


def hidden_weight_leaks(board_sections: Iterable[Section]) -> dict[str, pd.Series]:
    """Find the methods whose weights give away far more of one class or task than the overall figure says.

    Args:
        board_sections: The sections to look in.

    Returns:
        For each such method, its row of `Section.hidden_weight_leaks` with the largest excess. The largest comes first.
    """
    entries = []
    for section in board_sections:
        entries += [entry for _, entry in section.hidden_weight_leaks.iterrows()]
    entries.sort(key=lambda entry: entry.excess, reverse=True)
    worst_by_method: dict[str, pd.Series] = {}
    for entry in entries:
        worst_by_method.setdefault(entry.method, entry)
    return worst_by_method


def overall_methods(results: Results) -> pd.DataFrame:
    """Select the defenses whose protection over several workloads could be measured.

    Args:
        results: The board.

    Returns:
        Their rows of `overall.csv`, the best first. There are none if the board has only one workload.
    """
    return results.overall.dropna(subset="protection").query("method != 'none'")


def warnings_of(board_sections: Iterable[Section]) -> dict[str, list[str]]:
    """Gather the warnings of several sections, so that each is shown only once.

    Args:
        board_sections: The sections.

    Returns:
        For each warning, the titles of the sections that have it.
    """
    titles: dict[str, list[str]] = {}
    for section in board_sections:
        for warning in section.warnings:
            titles.setdefault(warning, []).append(section.title)
    return titles
