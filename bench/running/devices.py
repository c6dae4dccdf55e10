"""The rule by which `--device auto` chooses between the CPU and the GPU for a workload.

On the CPU an epoch takes time in proportion to its arithmetic. On a GPU, graphs as small as these leave the hardware
idle, and an epoch takes time in proportion to its number of steps. It is a rule and not a measurement, so that the same
command always chooses the same device, and finds its earlier results in the store.
"""

import math

from bench.protocol.workload import PlannedWorkload, sample_recipe
from bench.training.model_builder import build_model
from bench.training.seeded import seeded

# These come from epochs on ENZYMES of a small GCN and of a wide GIN, on an H100 and on one core of the same machine.
# docs/running.md has the figures. Only their ratios matter.
_CPU_SECONDS_PER_NODE = 6.3e-7
_CPU_SECONDS_PER_NODE_AND_WEIGHT = 2.45e-11
_GPU_SECONDS_PER_STEP = 6.3e-3


def faster_device(workload: PlannedWorkload, cores: int) -> str:
    """Choose the device on which a workload's models are expected to train sooner.

    Args:
        workload: The workload.
        cores: How many models would train at once on the CPU. The GPU trains one at a time.

    Returns:
        "cpu" or "cuda".
    """
    with seeded(0):
        model = build_model(sample_recipe(workload.population, workload.model, workload.batch_size))
    weights = sum(parameter.numel() for parameter in model.parameters())
    nodes_in_a_graph = 1 if workload.population.shows_vectors else workload.population.sizes.mean()
    nodes = workload.train_size * nodes_in_a_graph
    steps = math.ceil(workload.train_size / workload.batch_size)

    cpu_seconds = nodes * (_CPU_SECONDS_PER_NODE + weights * _CPU_SECONDS_PER_NODE_AND_WEIGHT) / cores
    gpu_seconds = steps * _GPU_SECONDS_PER_STEP
    return "cuda" if gpu_seconds < cpu_seconds else "cpu"
