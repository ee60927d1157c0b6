"""Running a workload, and comparing the tensors that its ranks return with the reference's."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from collcheck.testing import DTYPES, Array, CellWorld, Rng

Tensors = dict[str, Array]  # by the name that a failure uses, in the order of the program

_SHOWN = 4
# With these, a multiple of the size times its rounded reciprocal is still the exact quotient, and
# the workloads' sums fit in bfloat16.
_EXACT_SIZES = (1, 2, 3, 4, 8)


def drawn(rng: Rng, top: int, *shape: int) -> Array:
    """Whole numbers of either sign up to `top`, and never zero."""
    return positive(rng, top, *shape) * rng.signs(shape)


def positive(rng: Rng, top: int, *shape: int) -> Array:
    return rng.up_to(top, shape).astype(np.float64)


def error_of_a_mean(world: CellWorld, dtype: str = "float32") -> float:
    """How far a mean of multiples of the world's size may be off, relative to its terms' size."""
    truncates = world.target.behaviours.get("rounding") == "truncates"
    if world.size in _EXACT_SIZES and not truncates:
        return 0
    # One rounding for each rank, and two for the scale and its product.
    return (world.size + 2) * 2.0 ** (truncates - DTYPES[dtype].precision)


def preload(world: CellWorld) -> None:
    """One module for all the workloads, since each further one would restart the ranks."""
    world.preload("torch._dynamo")  # it takes seconds, and imports most of torch.distributed


def check_program(
    world: CellWorld,
    rule: str,
    program: Callable[..., Tensors],
    *args: Any,
    expected: Sequence[Tensors],
    bounds: Sequence[Tensors] = (),
) -> None:
    """`expected` and `bounds` have an entry for each rank. A tensor with no bound must be equal."""
    assert_gradients_are_not_zero(expected)
    preload(world)
    for rank, found in world.each(program, *args):
        judge(world, rule, rank, found, expected[rank], bounds[rank] if bounds else {})


def assert_gradients_are_not_zero(expected: Sequence[Tensors]) -> None:
    """A gradient that is zero on every rank would come out right whatever the backend did."""
    gradients = [each for tensors in expected for each in tensors.items() if "gradient" in each[0]]
    zero = {name for name, _ in gradients} - {name for name, values in gradients if values.any()}
    assert not zero, f"in the reference, these are zero: {', '.join(sorted(zero))}"


def judge(
    world: CellWorld, rule: str, rank: int, found: Tensors, expected: Tensors, bounds: Tensors
) -> None:
    """Only a rank's first wrong tensor is shown, since the later ones mostly follow from it."""
    assert expected, "a comparison of no tensors would pass"
    differences = [
        f"on rank {rank}, {name} {text}"
        for name, values in expected.items()
        if (text := difference(found.get(name), values, bounds.get(name, 0)))
    ]
    message = "".join(differences[:1])
    if len(differences) > 1:
        message += f"\n{len(differences)} of this rank's {len(expected)} tensors are wrong"
    world.expect(not differences, rule, message)


def difference(found: Array | None, expected: Array, bound: Array | float) -> str:
    """Empty if there is none. Values count and not bits, since a zero may have either sign."""
    if found is None:
        return "is missing"
    if found.shape != expected.shape:
        return f"has the shape {found.shape}, not {expected.shape}"
    wrong = np.argwhere(~(np.abs(found - expected) <= bound))
    if not len(wrong):
        return ""
    bounds, elements = np.broadcast_to(bound, expected.shape), []
    for index in map(tuple, wrong[:_SHOWN].tolist()):
        margin = f" ± {bounds[index]:.2g}" if bounds[index] else ""
        elements.append(f"{list(index)} is {found[index]:.9g}, not {expected[index]:.9g}{margin}")
    return f"is wrong in {len(wrong)} of {expected.size} elements: {'; '.join(elements)}"
