"""Pipeline schedules, with one linear layer in each stage."""

import inspect
from typing import NamedTuple

import numpy as np

from collcheck.testing import Array, Cell, CellWorld, Rng, current_rank, step

from .compare import Tensors, check_program, drawn, positive
from .torch_api import api, linear_of, local_values, require_torch, tensor_of

_FEATURES, _ROWS, _STEPS = 5, 2, 2


class Schedule(NamedTuple):
    name: str
    rounds: int = 1  # how many stages each rank has
    turns_back: bool = False  # the second round goes through the ranks in reverse

    @property
    def description(self) -> str:
        return f"`{self.name}`."

    def owners(self, ranks: int) -> list[int]:
        """The rank of each stage."""
        order = list(range(ranks))
        return order + order[::-1] if self.turns_back else order * self.rounds


SCHEDULES = {
    "plain": Schedule("ScheduleGPipe"),
    "1f1b": Schedule("Schedule1F1B"),
    "interleaved_1f1b": Schedule("ScheduleInterleaved1F1B", 2),
    "looped_bfs": Schedule("ScheduleLoopedBFS", 2),
    "interleaved_zero_bubble": Schedule("ScheduleInterleavedZeroBubble", 2),
    "zbv_zero_bubble": Schedule("ScheduleZBVZeroBubble", 2, turns_back=True),
    "dual_pipe_v": Schedule("ScheduleDualPipeV", 2, turns_back=True),
}


class Plan(NamedTuple):
    weights: Array  # by stage
    biases: Array
    inputs: Array  # by step
    grad_outputs: Array


def run_stages(rank: int, schedule: Schedule, plan: Plan) -> Tensors:
    context, kind = current_rank(), api(f"pipelining.schedules:{schedule.name}")
    if schedule != SCHEDULES["plain"]:
        # It dropped the other handles, which works only where a backend fuses the batch.
        require_torch("2.8", "schedule that waits for every message of a batch")
    owners = schedule.owners(context.size)
    layers = {
        at: linear_of(plan.weights[at], plan.biases[at])
        for at, owner in enumerate(owners)
        if owner == rank
    }
    make_stage = api("pipelining:PipelineStage")
    stages = [make_stage(layer, at, len(owners), context.device) for at, layer in layers.items()]
    # Newer releases divide the gradients by the number of microbatches.
    options = {"scale_grads": False} if "scale_grads" in inspect.signature(kind).parameters else {}
    runner = kind(
        stages if schedule.rounds > 1 else stages[0],
        plan.inputs.shape[1] // _ROWS,
        loss_fn=lambda output, slopes: (output * slopes).sum(),
        **options,
    )
    seen: Tensors = {}
    for index, (inputs, slopes) in enumerate(zip(plan.inputs, plan.grad_outputs, strict=True)):
        args = [tensor_of(inputs)] if 0 in layers else []
        target = tensor_of(slopes) if len(owners) - 1 in layers else None
        with step(schedule.name):
            tensors = {"the output": runner.step(*args, target=target)}
        for at, layer in layers.items():
            tensors[f"the gradient of stage {at}'s weight"] = layer.weight.grad
            tensors[f"the gradient of stage {at}'s bias"] = layer.bias.grad
            layer.zero_grad(set_to_none=True)
        seen |= {f"{name} in step {index + 1}": local_values(t) for name, t in tensors.items()}
    return seen


def _reference(plan: Plan, owners: list[int]) -> list[Tensors]:
    expected: list[Tensors] = [{} for _ in set(owners)]
    for index, (inputs, gradient) in enumerate(zip(plan.inputs, plan.grad_outputs, strict=True)):
        activations, when = [inputs], f"in step {index + 1}"
        for weight, bias in zip(plan.weights, plan.biases, strict=True):
            activations.append(activations[-1] @ weight.T + bias)
        expected[owners[-1]][f"the output {when}"] = activations.pop()
        for at in reversed(range(len(owners))):
            own = expected[owners[at]]
            own[f"the gradient of stage {at}'s weight {when}"] = gradient.T @ activations[at]
            own[f"the gradient of stage {at}'s bias {when}"] = gradient.sum(axis=0)
            gradient = gradient @ plan.weights[at]
    return expected


def check_pipeline(world: CellWorld, cell: Cell) -> None:
    schedule, rng = SCHEDULES[cell["variant"]], Rng("pipeline", world.settings.seed)
    owners = schedule.owners(cell.ranks)
    # Weights that permute and change signs let no value explode or vanish, however many stages.
    orders = rng.places((_FEATURES, len(owners))).T
    weights = np.eye(_FEATURES)[orders] * rng.signs((len(owners), _FEATURES, 1))
    batches = (_STEPS, 2 * cell.ranks * _ROWS, _FEATURES)
    biases = drawn(rng, 3, len(owners), _FEATURES)
    plan = Plan(weights, biases, drawn(rng, 30, *batches), positive(rng, 30, *batches))
    expected = _reference(plan, owners)
    check_program(world, "workload.pipeline", run_stages, schedule, plan, expected=expected)
