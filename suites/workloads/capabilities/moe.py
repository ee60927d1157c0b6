"""A mixture of experts, one on each rank: tokens go to their expert, and come back."""

from typing import Any, NamedTuple

import numpy as np

from collcheck.testing import Array, Cell, CellWorld, Rng, dist_fn, step

from .compare import Tensors, check_program, drawn, positive
from .torch_api import api, leaf_of, local_values, tensor_of, world_group

VARIANTS = {
    "plain": "Dispatch and combine with the functional `all_to_all_single`.",
    "nn": "The same with `torch.distributed.nn`.",
    "idle_rank": "Rank 0 has no tokens.",
    "bfloat16": "The tokens are bfloat16.",
}
_FEATURES = 4
_EMPTY_EXPERT = 1


class Plan(NamedTuple):
    counts: Array  # of tokens, by rank and expert
    weights: Array  # by expert
    tokens: list[Array]  # by rank, sorted by expert
    grad_outputs: list[Array]


def _exchange(variant: str, rows: Any, incoming: list[int], outgoing: list[int]) -> Any:
    if variant == "nn":
        output = rows.new_empty(sum(incoming), rows.shape[1])
        return api("nn.functional:all_to_all_single")(
            output, rows, incoming, outgoing, world_group()
        )
    exchange = api("_functional_collectives:all_to_all_single_autograd")
    return exchange(rows, incoming, outgoing, world_group())


def run_expert(rank: int, variant: str, plan: Plan) -> Tensors:
    dtype = "bfloat16" if variant == "bfloat16" else "float32"
    # The splits come from the plan, so that wrong counts are reported and derail nothing.
    sent, received = plan.counts[rank].tolist(), plan.counts[:, rank].tolist()
    counts = tensor_of(np.full(len(sent), -1), "int64")
    with step("exchange the counts"):
        dist_fn("all_to_all_single")(counts, tensor_of(plan.counts[rank], "int64"))
    tokens, weight = leaf_of(plan.tokens[rank], dtype), leaf_of(plan.weights[rank])
    with step(f"dispatch and combine {variant}"):
        arrived = _exchange(variant, tokens, received, sent)
        processed = (arrived.float() @ weight.T).to(tokens.dtype)
        output = _exchange(variant, processed, sent, received)
        (output * tensor_of(plan.grad_outputs[rank], dtype)).sum().backward()
    tensors = {
        "the count of tokens from each rank": counts,
        "the expert's input": arrived,
        "the combined output": output,
        "the expert's gradient": weight.grad,
        "the tokens' gradient": tokens.grad,
    }
    return {name: local_values(tensor) for name, tensor in tensors.items()}


def _reference(plan: Plan) -> list[Tensors]:
    ranks = range(len(plan.counts))
    experts = [np.repeat(ranks, counts) for counts in plan.counts]  # of each token, by rank
    expected = []
    for rank in ranks:
        is_own = np.concatenate(experts) == rank
        arrived = np.concatenate(plan.tokens)[is_own]
        weights = plan.weights[experts[rank]]
        expected.append(
            {
                "the count of tokens from each rank": plan.counts[:, rank],
                "the expert's input": arrived,
                "the combined output": np.einsum("toi,ti->to", weights, plan.tokens[rank]),
                "the expert's gradient": np.concatenate(plan.grad_outputs)[is_own].T @ arrived,
                "the tokens' gradient": np.einsum("toi,to->ti", weights, plan.grad_outputs[rank]),
            }
        )
    return expected


def check_moe(world: CellWorld, cell: Cell) -> None:
    rng, ranks = Rng("moe", world.settings.seed), np.arange(cell.ranks)
    counts = 1 + (ranks[:, None] + 3 * ranks) % 4
    counts[:, _EMPTY_EXPERT] = 0
    if cell["variant"] == "idle_rank":
        counts[0] = 0
    tokens, grad_outputs = (
        [positive(rng, 15, total, _FEATURES) for total in counts.sum(axis=1).tolist()]
        for _ in range(2)
    )
    plan = Plan(counts, drawn(rng, 3, cell.ranks, _FEATURES, _FEATURES), tokens, grad_outputs)
    check_program(
        world, "workload.moe", run_expert, cell["variant"], plan, expected=_reference(plan)
    )
