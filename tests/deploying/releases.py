"""Small releases for the tests of the hold-out and the evidence."""

from pathlib import Path

from bench.deploying.release import plan_release
from bench.protocol.suite import load_suite
from bench.running.machine import Machine


def release_of(table, defense="none", model="mlp(width=16)", ranges=(), **settings):
    flags = {"datasets": str(table), "defenses": defense, "models": model, "epochs": 10} | settings
    machine = Machine.resolve(cache=Path(table).with_name("cache"))
    return plan_release(load_suite(None, flags), machine, None, ranges)
