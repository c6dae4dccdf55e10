"""The place from which `bench.deploying` imports `Brief`."""

from bench.training.brief import Brief as Brief
