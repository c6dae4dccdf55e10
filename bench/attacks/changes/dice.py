"""The name by which `bench.attacks.edits` still imports `GraphRandom`."""

from bench.attacks.changes.randomness import GraphRandom

Dice = GraphRandom
