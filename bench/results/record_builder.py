"""Make an entry's record from what was measured. This is where the attacks' scores first meet the true membership."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from bench.data.label_types import CLASSES
from bench.hashing import digest
from bench.results import metrics
from bench.results.blocks import Blocks, Trials, auc_table_of_one_model, stored_row
from bench.results.columns import CELL_KEY
from bench.results.intervals import standard_error
from bench.results.leakage import best_candidate, decisive_rows
from bench.results.measured import FOLD, Answers, Attacked, ClassOrTask, GraphFacts, Measured, Pool, Scores
from bench.results.record import Record
from bench.results.risk import most_at_risk
from bench.results.tables import Row, packed, table

NamedRows = tuple[str, pd.DataFrame]
"""The name of a table, and some rows of it."""


def record_of(measured: Measured) -> Record:
    """Work out an entry's tables and figures.

    Args:
        measured: What was measured. An attack that failed on any target must be left out of its pool, and the entry
            must then have the flag `failed`.
    """
    clean = measured.pools[0]
    names = {key: measured.entry[key] for key in CELL_KEY}
    frames = defaultdict(list)
    frames["costs"].append(pd.DataFrame([measured.cost]).round(1))
    scores = b""
    for name, frame in _all_rows(measured):
        if name == "scores":
            # Scores run to millions of rows, so each attack's are compressed as soon as they are made.
            scores += packed(frame.assign(**names))
        elif len(frame):
            frames[name].append(frame)

    about = dict(measured.about)
    if clean.attacks:
        about["answers"] = digest(*(target.log_probs for target in clean.targets))
    tables = {name: pd.concat(parts) for name, parts in frames.items()}
    return Record.of(measured.entry | _baseline_accuracies(clean), tables, about, scores)


def _baseline_accuracies(pool: Pool) -> Row:
    """Return the accuracy of the majority class and of the node count alone. Only classes have them."""
    if pool.graphs.tasks:
        return {}
    by_target = []
    for target in pool.targets:
        trials = target.trials
        by_target.append(metrics.baselines(pool.graphs.y[trials], pool.graphs.sizes[trials], target.member[trials]))
    majority_acc, size_acc = np.mean(by_target, axis=0)
    return {"majority_acc": majority_acc, "size_acc": size_acc}


def _all_rows(measured: Measured) -> Iterator[NamedRows]:
    for pool in measured.pools:
        if not pool.attacks:
            continue
        blocks = Blocks(pool.graphs.y)
        served_utility = [_utility(target, pool.graphs) for target in pool.targets]
        released_utility = [_utility(target, pool.graphs) for target in pool.released]
        summaries = []
        for attack in pool.attacks:
            utility = released_utility if attack.access == "weights" else served_utility
            for name, frame in _rows_of_attack(pool, attack, utility, blocks):
                frame = frame.assign(pool=pool.name, attack=attack.label)
                if name == "attacks":
                    summaries.append(frame)
                yield name, frame
        if pool.name == "clean":
            yield from _rows_of_classes(pool, measured.class_names, blocks)
        if pool.name == "clean" and not _is_one_model(pool):
            rows = _utility_tables(pool, measured.entry["utility_metric"], blocks)
            rows += _tables_of_strongest_attacks(pool, pd.concat(summaries).set_index("attack"), blocks)
            yield "blocks", pd.DataFrame(rows)


def _is_one_model(pool: Pool) -> bool:
    """Tell whether the targets are folds of one assessed model. It is compared with no other, so it keeps no tables."""
    return pool.targets[0].quarter == FOLD


def _trials(pool: Pool, attack: Attacked, group: ClassOrTask | None = None, sign: int = 1) -> list[Trials]:
    """Set an attack's scores on each target beside the membership, for all graphs or for those of one group."""
    trials = []
    for target, all_scores in zip(pool.targets, attack.targets, strict=True):
        scores = all_scores.within(group) if group else all_scores
        trials.append(Trials(scores.positions, sign * scores.score, target.member[scores.positions], scores.weight))
    return trials


def _auc_table(pool: Pool, attack: Attacked, blocks: Blocks, group: ClassOrTask | None = None) -> np.ndarray:
    trials = _trials(pool, attack, group)
    return auc_table_of_one_model(trials) if _is_one_model(pool) else blocks.auc_table(trials)


def _leakage_table(pool: Pool, attack: Attacked, blocks: Blocks, group: ClassOrTask | None = None) -> np.ndarray:
    """Return the table of an attack's AUC, or its mirror image if the attack is mostly wrong."""
    cells = _auc_table(pool, attack, blocks, group)
    return cells if np.nanmean(cells) >= 0.5 else 1 - cells


def _utility_tables(pool: Pool, metric: str, blocks: Blocks) -> list[Row]:
    """Return the rows of `blocks.csv` for the utility of the answers and of the weights, and for the accuracy."""
    tables = {"utility": blocks.utility_table(pool.targets, pool.graphs, metric)}
    if pool.released:
        tables["weights_utility"] = blocks.utility_table(pool.released, pool.graphs, metric)
    if not pool.graphs.tasks:
        tables["test_acc"] = blocks.utility_table(pool.targets, pool.graphs, "accuracy")
    return [stored_row(figure, cells) for figure, cells in tables.items() if not np.isnan(cells).all()]


def _tables_of_strongest_attacks(pool: Pool, summaries: pd.DataFrame, blocks: Blocks) -> list[Row]:
    """Return the rows of `blocks.csv` for the overall leakages and the TPR, given the rows of `attacks.csv`."""
    attacks = {attack.label: attack for attack in pool.attacks}
    on_weights = summaries.access == "weights"
    rows = []
    for figure, aucs in {"leakage": summaries.auc[~on_weights], "weights_leakage": summaries.auc[on_weights]}.items():
        if aucs.notna().any():
            label = metrics.mirrored(aucs).idxmax()
            rows.append(stored_row(figure, _leakage_table(pool, attacks[label], blocks), label))

    rates = summaries.tpr_at_1pct_fpr[~on_weights]
    if rates.notna().any():
        label = rates.idxmax()
        trials = _trials(pool, attacks[label], sign=-1 if summaries.auc[label] < 0.5 else 1)
        rows.append(stored_row("tpr_at_1pct_fpr", blocks.tpr_table(trials), label))
    return rows


def _places(pool: Pool) -> list[Row]:
    """Return each target's round, quarter and fold.

    A fold is a round. A lone round is cut into two folds: the pairs of targets that are each other's non-members.
    """
    is_lone_round = len({target.round for target in pool.targets}) == 1
    places = []
    for target in pool.targets:
        fold = target.quarter // 2 if is_lone_round else target.round
        places.append({"round": target.round, "quarter": target.quarter, "fold": fold})
    return places


def _utility(target: Answers, graphs: GraphFacts) -> Row:
    """Return the columns of `runs.csv` that say how good one target is."""
    assert target.labels is not None and target.log_probs is not None
    test = target.trials[~target.member[target.trials]]
    if graphs.tasks:
        return {f"test_{graphs.tasks.metric}": graphs.tasks.take(test).utility(target.log_probs[test])}
    accuracies = metrics.utility(target.labels, graphs.y, target.member, target.trials)
    return accuracies | {"test_roc_auc": CLASSES.utility(target.log_probs[test], graphs.y[test], "roc_auc")}


def _rows_of_attack(pool: Pool, attack: Attacked, utilities: Sequence[Row], blocks: Blocks) -> Iterator[NamedRows]:
    """Yield one attack's rows of runs, scores, roc, attacks and histograms."""
    pairs = list(zip(pool.targets, attack.targets, strict=True))
    run_rows = []
    for (target, target_scores), place, utility in zip(pairs, _places(pool), utilities, strict=True):
        run_rows.append(_run_row(target, target_scores) | place | utility)
    runs = table("runs", run_rows)
    mean_auc = runs.auc.mean()

    trials = _trials(pool, attack, sign=-1 if mean_auc < 0.5 else 1)
    tpr_table = blocks.tpr_table(trials)
    auc_error = standard_error(_auc_table(pool, attack, blocks))
    yield "runs", runs.assign(tail=tpr_table.mean(axis=1), auc_error=auc_error.size, auc_freedom=auc_error.freedom)

    scores = pd.concat([_score_rows(target, each, pool.graphs.ids) for target, each in pairs], ignore_index=True)
    yield "scores", scores

    rates, curve = metrics.pooled([_as_arrays(rows) for _, rows in scores.groupby("repeat")], mean_auc)
    yield "roc", curve

    decisions = []
    for scored, (_, each) in zip(trials, pairs, strict=True):
        decisions.append(scored._replace(score=each.score > each.threshold))
    member_trials = sum(metrics.effective_size(scored.weight[scored.member]) for scored in trials)
    summary = {
        **standard_error(blocks.accuracy_table(decisions)).around(runs.acc.mean()).clipped(0).columns("acc"),
        **auc_error.around(mean_auc).clipped(0).columns("auc"),
        **rates,
        **standard_error(tpr_table).around_rate(rates["tpr_at_1pct_fpr"], member_trials).columns("tpr_at_1pct_fpr"),
        "queries_per_graph": runs.queries_per_graph.mean(),
        "access": attack.access,
        "knowledge": attack.knowledge,
        "asks_about": " ".join(attack.asks_about),
        "adaptive": attack.adaptive,
        "params": attack.params,
    }
    yield "attacks", pd.DataFrame([summary])
    if pool.name == "clean":
        yield "histograms", pd.DataFrame([metrics.histogram(*_as_arrays(scores))])


def _as_arrays(scores: pd.DataFrame) -> metrics.ScoredGraphs:
    return scores.score.to_numpy(), scores.member.to_numpy(), scores.weight.to_numpy()


def _run_row(target: Answers, scores: Scores) -> Row:
    member = target.member[scores.positions]
    threshold = scores.threshold
    is_one_threshold = threshold.size and (threshold == threshold[:, :1]).all()
    return metrics.separation(scores.score, member, scores.weight) | {
        "acc": metrics.attack_accuracy(scores.score, threshold, member, scores.weight),
        "scaler": scores.scaler,
        "threshold": threshold[:, 0].mean() if is_one_threshold else np.nan,
        "queries_per_graph": scores.queries,
        "note": scores.note,
    }


def _score_rows(target: Answers, scores: Scores, ids: np.ndarray) -> pd.DataFrame:
    repeats, scored = scores.score.shape
    return pd.DataFrame(
        {
            "round": np.int32(target.round),
            "quarter": np.int32(target.quarter),
            "repeat": np.repeat(np.arange(repeats, dtype=np.int32), scored),
            "graph": np.tile(ids[scores.positions].astype(np.int32), repeats),
            "member": np.tile(target.member[scores.positions], repeats),
            "score": scores.score.ravel(),
            "weight": np.tile(scores.weight.astype(float), repeats),
        }
    )


def _rows_of_classes(pool: Pool, class_names: Sequence[str], blocks: Blocks) -> Iterator[NamedRows]:
    """Yield the rows of class_runs and blocks for the attacks on answers and on weights, and the rows of at_risk."""
    groups = {group.name: group for group in pool.graphs.classes_and_tasks(class_names)}
    for on_weights in (False, True):
        attacks = {attack.label: attack for attack in pool.attacks if (attack.access == "weights") == on_weights}
        if not attacks:
            continue
        class_runs = table("class_runs", _class_runs(pool, list(attacks.values()), list(groups.values())))
        tries = len(attacks) * class_runs.dropna(subset="auc")["class"].nunique()
        # A class's figure is also worked out without the adaptive attacks, so both sets keep their decisive rows.
        is_adaptive = class_runs.attack.isin([label for label, attack in attacks.items() if attack.adaptive])
        for _, rows in class_runs.groupby(is_adaptive):
            kept = decisive_rows(rows, tries)
            candidates = list(zip(kept["class"], kept.attack, strict=True))
            errors = {}
            for name, label in set(candidates):
                errors[name, label] = standard_error(_auc_table(pool, attacks[label], blocks, groups[name]))
            kept = kept.assign(auc_error=[errors[candidate].size for candidate in candidates])
            yield "class_runs", kept.assign(auc_freedom=[errors[candidate].freedom for candidate in candidates])

        if tries and not _is_one_model(pool):
            name, label = best_candidate(class_runs, by=("class", "attack"))
            figure = "weights_worst_class_leakage" if on_weights else "worst_class_leakage"
            cells = _leakage_table(pool, attacks[label], blocks, groups[name])
            yield "blocks", pd.DataFrame([stored_row(figure, cells, label)])
        if not on_weights:
            yield "at_risk", most_at_risk(pool, list(attacks.values()), list(groups.values()), class_runs)


def _class_runs(pool: Pool, attacks: Sequence[Attacked], groups: Sequence[ClassOrTask]) -> list[Row]:
    """Return the AUC of every attack on every target, within every class or task."""
    places = _places(pool)
    rows = []
    for group in groups:
        for attack in attacks:
            for target, all_scores, place in zip(pool.targets, attack.targets, places, strict=True):
                scores = all_scores.within(group)
                row = metrics.separation(scores.score, target.member[scores.positions], scores.weight)
                members = target.member[group.mask].sum()
                rows.append(row | place | {"class": group.name, "attack": attack.label, "members": members})
    return rows
