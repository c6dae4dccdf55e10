"""`--device auto`, with a GPU that is only pretended. Nothing here computes on one."""

import pytest

from bench.protocol.jobs import TrainingJob
from bench.protocol.suite import load_suite
from bench.running.machine import Machine
from bench.running.store import Store

WIDE_GIN = "gin(width=256, layers=5)"


@pytest.fixture
def gpu(monkeypatch):
    monkeypatch.setattr("torch.cuda.is_available", lambda: True)


def cells_of(machine, **settings):
    suite = {"datasets": ["DIGITS"], "models": ["gcn", WIDE_GIN], "train_size": 64, "attacks": ["loss"]}
    return machine.plan(load_suite(None, suite | settings)).cells


def devices_of(machine, **settings):
    return [cell.workload.device for cell in cells_of(machine, **settings)]


def test_auto_gives_the_gpu_only_the_workloads_that_it_trains_faster_than_all_the_cores(gpu):
    assert devices_of(Machine.resolve(device="auto", jobs=1)) == ["cpu", "cuda"]
    assert devices_of(Machine.resolve(device="auto", jobs=32)) == ["cpu", "cpu"]
    assert devices_of(Machine.resolve(device="auto", jobs=1), batch_size=2) == ["cpu", "cpu"]
    assert devices_of(Machine.resolve(device="cuda")) == ["cuda", "cuda"]


def test_auto_agrees_with_the_epochs_that_were_measured_on_enzymes(gpu, real_data):
    machine = Machine.resolve(real_data, device="auto", jobs=1)
    assert devices_of(machine, datasets=["ENZYMES"], train_size=150) == ["cpu", "cuda"]


def test_auto_is_the_cpu_without_a_gpu(monkeypatch):
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    assert devices_of(Machine.resolve(device="auto", jobs=1)) == ["cpu", "cpu"]


def test_the_device_changes_where_a_model_is_stored_and_not_what_it_is_ranked_with(gpu):
    _, on_gpu = cells_of(Machine.resolve(device="auto", jobs=1))
    _, on_cpu = cells_of(Machine.resolve(device="cpu"))
    assert on_gpu.workload.protocol == on_cpu.workload.protocol
    assert on_gpu.identity == on_cpu.identity
    assert on_gpu.store_keys.weights != on_cpu.store_keys.weights


def test_auto_sends_all_gpu_jobs_to_one_worker_of_their_own(gpu, monkeypatch, tmp_path):
    monkeypatch.setattr("bench.running.worker.Workers.call", lambda pool, *_: pool)
    machine = Machine.resolve(device="auto", jobs=2)
    with machine.working() as (executor, _):
        jobs = [TrainingJob(cell.all_targets[0]) for cell in cells_of(machine)]
        cpu_pool, gpu_pool = (executor.submit(job, Store(tmp_path)).result() for job in jobs)
        assert cpu_pool is not gpu_pool
        assert (executor.slots("cpu"), executor.slots("cuda")) == (2, 1)
