"""Made-up models whose answers behave as real ones do, for checking the intervals.

A model's confidence about a graph has four parts. The graph's difficulty is the same under every model. So is its
susceptibility, which is how much training on it raises the confidence. Each model memorises more or less than the
others, and the rest is noise. All attacks read that same confidence, so they are correlated, and those with reference
models take them from the other rounds, as in a real run.
"""

from dataclasses import dataclass

import numpy as np

from bench.results.measured import FOLD, Answers, Attacked, GraphFacts, Measured, Pool, Scores

CLASS_NAMES = ("common", "middling", "rare")
CLASS_SHARES = (0.5, 0.35, 0.15)
MODEL_SPREAD = 0.1
"""The standard deviation of a model's memorisation, as a share of its mean."""


@dataclass(frozen=True)
class Population:
    """Some graphs, and the splits of their targets. `member` and `noise` are [targets, graphs]."""

    y: np.ndarray
    difficulty: np.ndarray
    susceptibility: np.ndarray
    member: np.ndarray
    noise: np.ndarray

    @property
    def rounds(self):
        return len(self.member) // 4


def classes_of(count):
    """Return the class of each of so many graphs."""
    return np.searchsorted(np.cumsum(CLASS_SHARES), (np.arange(count) + 0.5) / count)


def population_of(rng, y, member, rare_factor):
    """Draw the graphs' own traits. The rare class is `rare_factor` times as susceptible as the others."""
    susceptibility = rng.gamma(4, 1 / 4, len(y)) * np.where(y == 2, rare_factor, 1)
    return Population(y, rng.normal(size=len(y)), susceptibility, member, rng.normal(size=member.shape))


def board_population(rng, members, rounds, rare_factor=1.5):
    """Draw a new population, and deal it into stratified quarters in each round."""
    y = np.repeat(classes_of(members), 4)
    member = []
    for _ in range(rounds):
        quarters = np.concatenate([rng.permutation(count) % 4 for count in np.bincount(y)])
        member += [quarters == quarter for quarter in range(4)]
    return population_of(rng, y, np.array(member), rare_factor)


def assessed_population(rng, members, non_members, rare_factor=1.5):
    """Draw the members and non-members of one model."""
    y = np.concatenate([classes_of(members), classes_of(non_members)])
    return population_of(rng, y, np.arange(len(y))[None] < members, rare_factor)


def confidences(rng, population, strength):
    """Return each target's confidence, [targets, graphs]. Entries on one population share half of their noise."""
    shape = population.member.shape
    is_one_model = shape[0] == 1
    memorisation = 1 if is_one_model else 1 + MODEL_SPREAD * rng.normal(size=(shape[0], 1))
    noise = (population.noise + rng.normal(size=shape)) / np.sqrt(2)
    confidence = population.difficulty + noise + strength * memorisation * population.susceptibility * population.member
    # A model fits its members up to a ceiling, so their confidences are closer together than those of the others.
    return confidence - population.member * min(strength / 5, 0.5) * population.difficulty


def attack_scores(rng, population, confidence):
    """Return each attack's scores, [targets, graphs]."""
    scores = {
        "labels": (confidence > -0.5).astype(float),
        "loss": confidence,
        "near_copy_of_loss": confidence + 0.3 * rng.normal(size=confidence.shape),
    }
    rounds = population.rounds
    if rounds >= 3:
        by_round = confidence.reshape(rounds, 4, -1)
        member = population.member.reshape(rounds, 4, -1)

        def mean_of_other_rounds(of_each_round):
            return np.repeat((of_each_round.sum(0) - of_each_round) / (rounds - 1), 4, axis=0)

        trained = mean_of_other_rounds((by_round * member).sum(1))
        untrained = mean_of_other_rounds((by_round * ~member).sum(1) / 3)
        scores["calibrated"] = confidence - untrained
        scores["likelihood_ratio"] = (confidence - (trained + untrained) / 2) * (trained - untrained)
    return scores


def places_of(population):
    """Return the round, the quarter and the graphs of each target. One model is cut into five folds."""
    positions = np.arange(len(population.y))
    if population.rounds:
        return [(target // 4, target % 4, positions) for target in range(len(population.member))]
    return [(fold, FOLD, positions[fold::5]) for fold in range(5)]


def right_answers(rng, population, threshold):
    """Return whether each target classifies each graph rightly, [targets, graphs]. A high threshold is a poor model."""
    shape = population.member.shape
    skill = 0.05 * rng.normal(size=(shape[0], 1))
    noise = (population.noise + rng.normal(size=shape)) / np.sqrt(2)
    return population.difficulty + noise + skill > threshold


def held_out_graphs(population, target):
    """Return the positions of a target's test set, which is the other quarter of its half."""
    return np.flatnonzero(population.member[target ^ 1])


def measured_entry(rng, population, defense="none", strength=1.0, threshold=-1.0, dataset="D"):
    """Return one entry of a board as `record_of` takes it."""
    y = population.y
    everything = np.arange(len(y))
    labels = np.where(right_answers(rng, population, threshold), y, (y + 1) % 3)
    targets = []
    for target, (round_, quarter, _) in enumerate(places_of(population)):
        trials = np.union1d(np.flatnonzero(population.member[target]), held_out_graphs(population, target))
        log_probs = np.log(0.1 + 0.7 * np.eye(3)[labels[target]])
        targets.append(Answers(round_, quarter, population.member[target], trials, labels[target], log_probs))

    attacks = []
    for name, scores in attack_scores(rng, population, confidences(rng, population, strength)).items():
        by_target = [Scores(everything, np.ones(len(y)), row[None], np.zeros((1, len(y))), 1) for row in scores]
        attacks.append(Attacked(name, "probabilities", "reference", "{}", False, by_target))

    entry = {"dataset": dataset, "model": "m", "defense": defense, "flags": "", "utility_metric": "accuracy"}
    entry |= {"params": f'{{"is": "{defense}"}}', "defense_hash": "h1", "protocol": "h2", "protocol_version": 3}
    pool = Pool("clean", GraphFacts(everything, y, everything), targets, attacks)
    return Measured(entry, CLASS_NAMES, [pool], {}, {"protocol": {"attacks": []}, "attacks": []})
