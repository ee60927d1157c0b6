"""The lines of a script that make one rank's tensors, and that check them after the call."""

import numpy as np

from collcheck.oracle.case_plan import CasePlan
from collcheck.oracle.storage import Storage
from collcheck.repro.literals import literal, tensor_of, with_plain_nans
from collcheck.spec.calls import REDUCED, UNSPECIFIED
from collcheck.spec.communicators import MAKE_THEIR_OUTPUT
from collcheck.spec.dtypes import DTYPES, Array
from collcheck.spec.layouts import LAYOUTS

_FLOAT64 = DTYPES["float64"]
LAZY_VIEWS = {None: "{}", "conj": "{}.conj()", "neg": "torch._neg_view({})"}


class OperandLines:
    def __init__(
        self, plan: CasePlan, rank: int, index: int, suffix: str, is_communicator: bool
    ) -> None:
        self._case_plan, self._rank, self._dtype = plan, rank, plan.dtype
        self._plan, self._ideal = (
            plan.steps[rank].tensors[index],
            plan.expected_states[rank][index],
        )
        self._pieces = plan.calls[rank].operands[index].segments
        self._geometry = Storage(self._plan, plan.dtype).geometry
        self._layout = LAYOUTS[self._plan.layout]
        # Such a call is given only its input, in which it may work.
        makes_output = is_communicator and plan.case.collective in MAKE_THEIR_OUTPUT
        self._may_hold_the_result = makes_output and index == 0
        self.name = self._plan.name + suffix
        self.is_returned = self._plan.returned or (makes_output and index > 0)
        self._is_guarded = bool(self._plan.guard) and not (plan.case.reuse or self.is_returned)

    def creation(self) -> list[str]:
        name, geometry, layout = self.name, self._geometry, self._layout
        if self.is_returned:
            return []
        values, lines = self._initial(), []
        if geometry.is_dense and not geometry.offset:
            made = f"{values}.to(device)"
        else:
            stored = LAZY_VIEWS[layout.lazy_bit].format(values)
            around = f"tiled({literal(self._guard(), self._dtype)}, {geometry.length})"
            lines += [
                f"{name}_view = ({self._plan.shape}, {geometry.strides}, {geometry.offset})",
                f"{name}_base = placed({stored}, {name}_view, {around}).to(device)",
            ]
            made = LAZY_VIEWS[layout.lazy_bit].format(f"{name}_base.as_strided(*{name}_view)")
        made += ".to_sparse(1)" if self._plan.layout == "sparse_coo" else ""
        made += ".detach().requires_grad_()" if layout.requires_grad else ""
        if self._case_plan.case.reuse:
            made = f"reused({name!r}, {made}{'' if self._plan.reused else ', is_new=True'})"
        lines.append(f"{name} = {made}")
        if self._is_guarded:
            lines.append(f"{name}_around = outside({name}_base, {name}_view)")
        return lines

    def unchanged(self) -> list[str]:
        return [] if self.is_returned else [self._expect(self._initial())]

    def surroundings(self) -> list[str]:
        name = self.name
        now = f"outside({name}_base, {name}_view)"
        return [f'expect("{name}_base", {now}, {name}_around)'] if self._is_guarded else []

    def result(self) -> list[str]:
        plan, origins = self._case_plan, {segment.source for segment in self._pieces}
        is_promised = plan.declared.get("reduce_others") == "unchanged"
        is_open = UNSPECIFIED in origins and not is_promised
        if (
            is_open
            or self._may_hold_the_result
            or (REDUCED in origins and plan.case.data == "probe")
        ):
            return []
        blocks = self.initial_blocks()
        for at, segment in enumerate(self._pieces):
            if segment.is_input or segment.source >= 0 or segment.source == REDUCED:
                blocks[at] = np.frombuffer(self._ideal.segments[at], self._dtype.numpy)  # type: ignore[arg-type]
        if REDUCED in origins and self._has_leeway():
            return [self._expect_near(blocks)]
        if plan.case.lossy and max(origins) >= 0:
            return [self._expect_within_the_loss()]
        return [self._expect(self._tensor(blocks))]

    def _expect_within_the_loss(self) -> str:
        """For data that a lossy call has moved."""
        plan, parts = self._case_plan, self._dtype.size // self._dtype.real.size
        pieces = [
            each._replace(source=plan.members.index(self._rank)) if each.source < 0 else each
            for each in self._pieces
        ]
        exact, rounding = zip(*map(plan.exact_and_rounding, pieces), strict=True)
        within = plan.allowed_loss + max(float(each.max(initial=0)) for each in rounding)
        counts = [segment.size * parts for segment in pieces]
        wanted = tensor_of(list(exact), counts, (sum(counts),), _FLOAT64)
        return f'expect_near("{self.name}", {self.name}, {wanted}, within={within})'

    def _expect(self, wanted: str) -> str:
        return f'expect("{self.name}", {self.name}, {wanted})'

    def _has_leeway(self) -> bool:
        """Whether other bits than the expected ones are right too."""
        pool = self._case_plan.pool
        if not pool.choices or pool.signed_zero:
            return False
        used = np.concatenate([self._parts(pool.choices[0], at) for at in range(len(self._pieces))])
        has_other_bits = (used == 0).any() or np.isnan(used).any()
        is_open = pool.interval or pool.unjudged is not None or len(pool.choices) > 1
        return bool(is_open or has_other_bits)

    def _expect_near(self, blocks: list[Array]) -> str:
        pool, parts = self._case_plan.pool, self._dtype.size // self._dtype.real.size

        def spelt(column: Array, is_value: bool = False) -> str:
            """An array with an entry for each real part. Other segments hold just their blocks."""
            found = [
                self._parts(column, at)
                if segment.source == REDUCED
                else blocks[at].view(self._dtype.real.numpy).astype(np.float64) * is_value
                for at, segment in enumerate(self._pieces)
            ]
            counts = [segment.size * parts for segment in self._pieces]
            plain = [with_plain_nans(block, _FLOAT64) for block in found]
            return tensor_of(plain, counts, (sum(counts),), _FLOAT64)

        choices, keywords = list(pool.choices), {}
        if pool.interval:
            choices[0], low, keywords["within"] = pool.interval
            if self._dtype.real is _FLOAT64:
                keywords["plus"] = low
        if pool.unjudged is not None:
            choices.insert(0, np.where(pool.unjudged, 0, choices[0]))
            keywords["within"] = np.where(pool.unjudged, np.inf, keywords.get("within", 0))
        arguments = dict.fromkeys(spelt(choice, is_value=True) for choice in choices)
        arguments |= dict.fromkeys(f"{key}={spelt(column)}" for key, column in keywords.items())
        return f'expect_near("{self.name}", {self.name}, {", ".join(arguments)})'

    def _parts(self, column: Array, number: int) -> Array:
        window, pool = self._case_plan.window(self._pieces[number]), self._case_plan.pool
        return column.reshape(len(pool.expected), -1)[window].ravel()

    def _initial(self) -> str:
        return self._tensor(self.initial_blocks())

    def initial_blocks(self) -> list[Array]:
        """Where a plain number can stand for the drawn filler, it does."""
        dtype = self._dtype
        blocks = [np.frombuffer(block, dtype.numpy) for block in self._plan.blocks]
        if self._case_plan.case.fill == "nan":
            filler = [block[:3] for block in blocks]
        else:
            filler = [np.array([99], dtype.numpy)] * len(blocks) if dtype.size > 1 else blocks
        chosen = zip(self._pieces, blocks, filler, strict=True)
        return [block if segment.is_input else other for segment, block, other in chosen]

    def _tensor(self, blocks: list[Array]) -> str:
        counts = [segment.size for segment in self._pieces]
        return tensor_of(blocks, counts, self._plan.shape, self._dtype)

    def _guard(self) -> Array:
        """Some rank's values lose to another's under every op."""
        dtype, rank = self._dtype, self._rank
        if not self._plan.guard:
            return np.zeros(1, dtype.numpy)
        if dtype.size == 1:
            return np.frombuffer(self._plan.guard, dtype.numpy)[:16]
        return np.array([100 + rank, 90 - rank % 64]).astype(dtype.numpy)
