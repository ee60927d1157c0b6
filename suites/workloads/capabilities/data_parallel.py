"""The model, the training loop and the reference that DDP, ZeRO and FSDP2 share.

The model is linear layers side by side, so its values stay small from step to step. The outputs
show the weights that the forward pass had, and the input's gradient those of the backward pass.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from collcheck.testing import Array, CellWorld, Rng, current_rank, into_backend, step

from .compare import Tensors, drawn, positive
from .torch_api import leaf_of, linear_of, local_values, tensor_of

Partition = Sequence[Sequence[int]]
_ROWS = 2


@dataclass(frozen=True)
class Plan:
    parameters: Tensors  # by names such as "a.weight"
    inputs: Array  # by step and rank
    grad_outputs: Tensors  # by layer, then by step and rank
    learning_rate: float = 1
    momentum: float = 0
    # By step, the groups that average their gradients, where that is not the whole world.
    groups: dict[int, Partition] = field(default_factory=dict)
    divisor: int | None = None  # of the summed gradients, in place of the number of ranks
    updates_in_backward: bool = False  # the gradients are then used up, and are not compared
    idle_steps: int = 0  # the first ones, which update nothing


def plan_for(
    world: CellWorld, steps: int = 2, widths: Sequence[int] = (), features: int = 3
) -> Plan:
    """By default the layers shard unevenly, evenly, and with all shards but one empty."""
    rng, ranks = Rng("data_parallel", world.settings.seed), world.size
    parameters, grad_outputs = {}, {}
    for layer, width in zip("abc", widths or (2 * ranks + 1, ranks, 1), strict=False):
        parameters[f"{layer}.weight"] = drawn(rng, 2, width, features)
        parameters[f"{layer}.bias"] = drawn(rng, 2, width)
        # The factor makes every mean whole, and with one sign for each output no gradient is zero.
        factors = ranks * rng.signs((width,))
        grad_outputs[layer] = factors * positive(rng, 3, steps, ranks, _ROWS, width)
    return Plan(parameters, positive(rng, 3, steps, ranks, _ROWS, features), grad_outputs)


def model_of(plan: Plan, offset: int = 0) -> Any:
    """`offset` is added to every parameter."""
    import torch

    class Model(torch.nn.Module):
        def forward(self, inputs: torch.Tensor) -> list[torch.Tensor]:
            return [layer(inputs) for layer in self.children()]

    model, values = Model(), {name: each + offset for name, each in plan.parameters.items()}
    for layer in plan.grad_outputs:
        model.add_module(layer, linear_of(values[f"{layer}.weight"], values[f"{layer}.bias"]))
    return model


def optimizer_of(model: Any, plan: Plan) -> Any:
    import torch

    return torch.optim.SGD(model.parameters(), plan.learning_rate, plan.momentum)


def train(model: Any, wrapped: Any, optimizer: Any, plan: Plan, kind: str = "training") -> Tensors:
    """`kind` tells apart the runs of one cell that make different calls."""
    import torch

    rank = current_rank().rank
    seen: Tensors = {}
    for index, batches in enumerate(plan.inputs):
        inputs, tensors = leaf_of(batches[rank]), {}
        slopes = [tensor_of(each[index, rank]) for each in plan.grad_outputs.values()]
        # A hook or a wrapper may make other calls in later steps, and those may be refused.
        with step(f"{kind}, step {index + 1}"):
            outputs = into_backend(wrapped, inputs)
            losses = [(y.float() * g).sum() for y, g in zip(outputs, slopes, strict=True)]
            torch.stack(losses).sum().backward()
            if optimizer:
                optimizer.step()
        for layer, output in zip(plan.grad_outputs, outputs, strict=True):
            tensors[f"the output of layer {layer}"] = output
        tensors["the input's gradient"] = inputs.grad
        for name, parameter in model.named_parameters():
            tensors[f"the gradient of {name}"] = parameter.grad
            tensors[f"the updated {name}"] = parameter
        seen |= {f"{name} in step {index + 1}": local_values(t) for name, t in tensors.items()}
        model.zero_grad(set_to_none=True)
    return seen


def reference(plan: Plan) -> list[Tensors]:
    """What each rank sees, with whole parameters. Each array here has a row for each rank."""
    ranks = plan.inputs.shape[1]
    held = {name: np.stack([values] * ranks) for name, values in plan.parameters.items()}
    velocities = {name: np.zeros_like(values) for name, values in held.items()}
    seen: Tensors = {}
    for index, inputs in enumerate(plan.inputs):
        tensors, own, input_gradient = {}, {}, np.zeros_like(inputs)
        for layer, grad_outputs in plan.grad_outputs.items():
            weight, slopes = held[f"{layer}.weight"], grad_outputs[index]
            bias = held[f"{layer}.bias"][:, None]
            tensors[f"the output of layer {layer}"] = inputs @ weight.swapaxes(1, 2) + bias
            input_gradient += slopes @ weight
            own[f"{layer}.weight"] = slopes.swapaxes(1, 2) @ inputs
            own[f"{layer}.bias"] = slopes.sum(axis=1)
        tensors["the input's gradient"] = input_gradient
        for name in held:
            gradient = _averaged(own[name], plan.groups.get(index, [range(ranks)]), plan.divisor)
            assert gradient.all(), f"in the reference, the gradient of {name} has a zero"
            if not plan.updates_in_backward:
                tensors[f"the gradient of {name}"] = gradient
            if index >= plan.idle_steps:
                velocities[name] = plan.momentum * velocities[name] + gradient
                held[name] = held[name] - plan.learning_rate * velocities[name]
        tensors |= {f"the updated {name}": values for name, values in held.items()}
        seen |= {f"{name} in step {index + 1}": values for name, values in tensors.items()}
    return [{name: values[rank] for name, values in seen.items()} for rank in range(ranks)]


def _averaged(gradients: Array, groups: Partition, divisor: int | None) -> Array:
    means = np.empty_like(gradients)
    for members in map(list, groups):
        means[members] = gradients[members].sum(axis=0) / (divisor or len(members))
    return means


def bounds_for(plan: Plan, error: float) -> list[Tensors]:
    """For means with this relative error. It applies to a run in which no terms cancel."""
    if not error:
        return []
    magnitudes = replace(
        plan,
        parameters={name: np.abs(values) for name, values in plan.parameters.items()},
        grad_outputs={name: np.abs(values) for name, values in plan.grad_outputs.items()},
        learning_rate=-plan.learning_rate,
    )
    # As much again for the rank's own arithmetic, which no longer has whole numbers.
    return [{k: 2 * error * v for k, v in tensors.items()} for tensors in reference(magnitudes)]
