"""The evidence about one trained model: what was measured, what was decided, and the files that say so.

The files are an assessment's, and `bench.read_assessment` opens them. They hold each row's class, but no SMILES
and no numeric label.
"""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from math import nan
from typing import Any

from bench.assessing.assessment import Assessment
from bench.assessing.gate import Gate
from bench.assessing.output import data_files
from bench.assessing.verdict import verdict_of
from bench.deploying.holdout import Split
from bench.deploying.model_folder import card_file
from bench.deploying.release import Release
from bench.deploying.training import TrainedModel
from bench.deploying.utility import Utility, metric_of
from bench.plugins.registry import label_of

LAST_LAYER_WARNING = "the model's last layer was fitted on its own, so its weights give its members away"


@dataclass(frozen=True)
class SearchReport:
    """What a search for the defense has to say in the evidence.

    Attributes:
        sentences: Two or three plain sentences for the page, on how the defense was chosen.
        undefended: The utility of a model without a defense, with the same members and on the same held-out molecules.
        figures: What `assessment.json` is to have under `search`.
    """

    sentences: Sequence[str]
    undefended: Utility
    figures: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Evidence:
    """All that is known about one trained model.

    Attributes:
        release: The plan that it was trained by.
        model: Its card and weights, just as they are written.
        split: Its members, and the molecules that were held out.
        assessment: What the attacks found.
        utility: Its utility on all held-out molecules.
        scaffold_utility: Its utility on those of them whose scaffold no member has.
        references: The number of reference models.
        is_solvable: Whether its last layer was fitted on its own and without noise, so that it can be solved for its
            members. Such a model passes no gate, whatever the attacks happen to find.
        seed_was_given: Whether the user chose the seed of the training, so that others might guess it.
        max_leakage: The limit, if there is one.
        search: What the search for the defense found, if there was one.
    """

    release: Release
    model: TrainedModel
    split: Split
    assessment: Assessment
    utility: Utility
    scaffold_utility: Utility
    references: int
    is_solvable: bool
    seed_was_given: bool
    max_leakage: float | None
    search: SearchReport | None

    @property
    def defense(self) -> str:
        """The SPEC of the model's defenses, or "none"."""
        return label_of(self.release.stack)

    @property
    def card_sha256(self) -> str:
        """The SHA-256 of the card's file. The card in turn holds that of the weights."""
        return hashlib.sha256(card_file(self.model.card)).hexdigest()

    @property
    def is_useful(self) -> bool:
        """Whether the whole interval of the utility lies above that of a constant answer."""
        of_a_constant = 0.0 if self.assessment.utility_metric == "r2" else 0.5
        return self.utility.low > of_a_constant

    @property
    def utility_cost(self) -> float:
        """How much less utility the model has than one without a defense. It is NaN unless a search measured that."""
        return nan if self.search is None else self.search.undefended.value - self.utility.value

    @property
    def gate(self) -> Gate | None:
        """The decision on the limit, or None if there is no limit."""
        if self.max_leakage is None:
            return None
        measured = self.assessment.gate(self.max_leakage)
        if not measured:
            return measured
        if not self.assessment.weights_attacked:
            reason = "the weights could not be attacked, and whoever gets the folder has them"
        elif self.is_solvable:
            reason = LAST_LAYER_WARNING
        elif self.search is not None and not self.is_useful:
            reason = "the model is not shown to predict better than a constant answer"
        else:
            return measured
        return Gate(False, f"Gate at {self.max_leakage} failed: {reason}.")

    def data_files(self) -> dict[str, bytes]:
        """Return the content of `assessment.json` and of the tables, by their names."""
        # Whoever has the model can work out an attack's score for any molecule. A list of the members' exact scores
        # would let them look that molecule up. So a row keeps only its line, its side and a rounded rank.
        graphs = self.assessment.graphs[["line", "member", "label", "left_out", "exposure"]]
        graphs = graphs.round({"exposure": 2}).sort_values("line", ignore_index=True)
        return data_files(replace(self.assessment, graphs=graphs), self._further_keys())

    def _further_keys(self) -> dict[str, Any]:
        card = self.model.card
        gate = self.gate
        return {
            "model_sha256": card.weights_sha256,
            "card_sha256": self.card_sha256,
            "model": card.model,
            "defense": self.defense,
            "epsilon": None if card.privacy is None else card.privacy.epsilon,
            "max_leakage": self.max_leakage,
            "passed": None if gate is None else gate.passed,
            "gate": None if gate is None else gate.reasons,
            "training_molecules": len(self.split.training),
            "held_out_molecules": len(self.split.held_out),
            "references": self.references,
            "utility_lo": self.utility.low,
            "utility_hi": self.utility.high,
            "scaffold_utility": self.scaffold_utility.value,
            "scaffold_utility_lo": self.scaffold_utility.low,
            "scaffold_utility_hi": self.scaffold_utility.high,
            "scaffold_molecules": self.scaffold_utility.molecules,
            "search": self._search_keys(),
        }

    def _search_keys(self) -> dict[str, Any] | None:
        if self.search is None:
            return None
        return {
            **self.search.figures,
            "undefended_utility": self.search.undefended.value,
            "undefended_utility_lo": self.search.undefended.low,
            "undefended_utility_hi": self.search.undefended.high,
            "utility_cost": self.utility_cost,
        }


def with_utility(assessment: Assessment, utility: Utility, release: Release) -> Assessment:
    """Return the assessment with the utility on the held-out molecules, and a verdict that states it."""
    assessment = replace(assessment, utility=utility.value, utility_metric=metric_of(release.dataset))
    if "too_few" in assessment.flags:
        return assessment
    return replace(assessment, verdict=verdict_of(assessment))
