"""The measured error of a target's lossy calls, beside the declared one."""

from collections.abc import Sequence

from collcheck.render.text import counted
from collcheck.results.axes import listing
from collcheck.results.measurements import Loss
from collcheck.targets.declarations import AXES, Lossy

# From this error times the number of ranks on, the bound is as large as one rank's values.
_TOO_WIDE = 0.5


def lossy_lines(entries: Sequence[Lossy], losses: Sequence[Loss], largest_world: int) -> list[str]:
    """A sentence for each entry."""
    lines = []
    for entry, loss in zip(entries, losses, strict=False):
        axes = [listing(values) for key in AXES.values() if (values := getattr(entry, key))]
        measured = "none measured"
        if loss.measured is not None:
            measured = f"{loss.measured:.2g} measured in {counted(loss.calls, 'call')}"
        line = f"Lossy {'; '.join(axes) or 'calls'}: error {loss.declared:g} declared, {measured}"
        ranks = min(largest_world, max(entry.ranks, default=largest_world))
        if entry.error * ranks >= _TOO_WIDE:
            line += f". WARNING: on {ranks} ranks, a lost rank can hide inside this bound"
        lines.append(line)
    return lines
