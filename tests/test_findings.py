"""Grouping failures into findings, and naming what they share."""

from itertools import product
from pathlib import Path

import pytest
from msgspec.structs import replace

from collcheck.render.terminal import summary
from collcheck.results.findings import findings
from collcheck.results.model import Report, Result, Run
from collcheck.results.settings import Settings
from collcheck.results.tallies import tally_of
from collcheck.results.target_differences import behaviour_contrasts, contrasts
from collcheck.spec.cases import Case
from collcheck.spec.outcomes import Breach
from collcheck.spec.rules import RULES
from collcheck.targets.target import Target

COLLECTIVES = ("all_reduce", "reduce", "reduce_scatter", "broadcast")
DTYPES = ("bool", "int8", "int32", "int64", "float16", "bfloat16", "float32", "float64")
OPS = ("SUM", "PRODUCT", "MIN", "MAX", "AVG")
NARROWER = {"cause_kind": "narrower_type", "cause": "identical to reducing in float32"}


def results_of(backend, target):
    """`backend` gives the breaches of a case, which stands for its cell."""
    layouts = ("contiguous", "step")
    for collective, dtype, layout, ranks in product(COLLECTIVES, DTYPES, layouts, (2, 3)):
        for op in [None] if collective == "broadcast" else OPS:
            axes = {"collective": collective, "dtype": dtype, "op": op, "layout": layout}
            case = Case(**axes, side="all" if layout == "contiguous" else "output")
            cell = "/".join(["suite", *filter(None, axes.values()), f"ranks={ranks}"])
            result = Result(target=target, id=cell, suite="suite", ranks=ranks, calls=1, **axes)
            result.breaches = backend(case, ranks) or []
            result.outcome = result.breaches[0].outcome if result.breaches else "pass"
            result.known = bool(result.breaches) and all(b.known for b in result.breaches)
            result.counts, result.cut_short = {result.outcome: 1}, False
            result.tallies = [tally_of(case, "suite", result.outcome, result.breaches)]
            yield result


def report_of(**backends):
    targets = [Target(name=name, backend=name) for name in backends]
    settings = Settings(targets=targets, ranks={name: [2, 3] for name in backends})
    return Report(
        verdict="fail",
        run=Run(collcheck="0", command=[], started="", settings=settings),
        environment={name: {} for name in backends},
        behaviours={name: {} for name in backends},
        results=[result for name, each in backends.items() for result in results_of(each, name)],
    )


def found(backend):
    return findings(report_of(made_up=backend), "made_up")


def wrong(case, rule=None, **details):
    rule = rule or ("reduction.exact" if case.op else "movement.exact")
    return [Breach("wrong", rule, "differs", case, **details)]


@pytest.mark.parametrize(
    ("fails", "axes"),
    [
        (
            lambda c, n: c.layout == "step" and c.collective in ("reduce", "all_reduce"),
            "all_reduce and reduce; every dtype tried; every op tried; step layout; on outputs",
        ),
        (
            lambda c, n: "float" in c.dtype and c.op == "AVG" and n == 3,
            "all_reduce, reduce and reduce_scatter; every float dtype tried; AVG; 3 ranks",
        ),
        (
            lambda c, n: c.collective == "broadcast" and c.dtype != "bool",
            "broadcast; every dtype tried but bool",
        ),
    ],
)
def test_one_defect_is_one_finding_that_names_its_axes(fails, axes):
    (finding,) = found(lambda case, ranks: fails(case, ranks) and wrong(case))
    assert finding.axes == axes


def test_a_defect_that_breaks_several_rules_is_one_finding():
    (finding,) = found(
        lambda c, n: c.layout == "step" and wrong(c) + wrong(c, "tensor.neighbours") * (n == 2)
    )
    assert set(finding.rules) == {"reduction.exact", "movement.exact", "tensor.neighbours"}
    assert len(finding.cells) == 256


def test_one_cause_is_one_finding_whatever_rules_it_breaks():
    cause = {"cause_kind": "wrong_root"}
    (finding,) = found(
        lambda c, n: not c.op and wrong(c, "tensor.input", **cause) + wrong(c, **cause)
    )
    assert finding.rules == ["movement.exact", "tensor.input"]


def test_a_cause_is_claimed_only_where_it_was_shown():
    (finding,) = found(
        lambda c, n: c.dtype == "float64" and c.op and wrong(c, **NARROWER if n == 3 else {})
    )
    assert finding.cause == "identical to reducing in float32 (in 30 of 60 cells)"
    assert finding.example[1].cause_kind == "narrower_type"


def test_separate_defects_stay_apart_and_new_ones_come_first():
    def backend(case, ranks):
        if case.collective == "broadcast":
            outcome, rule = ("crash", "call.survives") if ranks == 2 else ("hang", "call.returns")
            return [Breach(outcome, rule, "", case, known="Listed." if ranks == 2 else None)]
        if case.layout == "step":
            return case.dtype == "float32" and wrong(case)
        if case.dtype == "float64":
            return wrong(case, **NARROWER if case.op == "SUM" else {"cause_kind": "other_op"})
        if case.dtype == "int32":
            said = f"no {case.op} on {ranks} ranks" if case.op != "AVG" else "out of memory"
            return [Breach("error", "refusal.declared", f"RuntimeError: {said}", case)]
        return (case.dtype, case.op) == ("bool", "SUM") and wrong(case)

    assert [(f.outcome, len(f.cells), f.known) for f in found(backend)] == [
        *(("hang", 16, None), ("error", 24, None)),  # in the core
        *(("wrong", 24, None), ("wrong", 6, None), ("error", 6, None)),  # float64 and int32
        *(("wrong", 30, None), ("wrong", 6, None)),  # strides and bool
        ("crash", 16, "Listed."),
    ]


def reach(finding, axis):
    return next(each for each in finding.reaches if each.axis == axis)


def test_what_was_not_tried_is_not_called_unaffected():
    report = report_of(made_up=lambda c, n: c.layout == "step" and c.dtype != "bool" and wrong(c))
    # These dtypes pass in other cells, and never meet a strided tensor.
    report.results = [
        r for r in report.results if r.layout != "step" or r.dtype not in ("int8", "int32")
    ]
    (finding,) = findings(report, "made_up")
    dtypes = reach(finding, "dtype")
    assert dtypes.unaffected == {"bool"}
    assert {"int8", "int32", "complex64"} <= dtypes.untried
    assert "; every dtype tried but bool; " in finding.axes


def test_a_world_size_that_was_not_tried_is_not_ruled_out():
    report = report_of(made_up=lambda c, n: c.layout == "step" and wrong(c))
    report.results = [r for r in report.results if r.layout != "step" or r.ranks == 3]
    (finding,) = findings(report, "made_up")
    assert reach(finding, "ranks").untried == {"2"}
    assert "ranks" not in finding.axes


def test_a_cell_that_mixes_dtypes_counts_with_all_its_failing_cases():
    report = report_of(made_up=lambda c, n: [])
    cases = [Case("broadcast", dtype, shape=()) for dtype in ("int8", "int64", "float32")]
    breaches = wrong(cases[0])
    mixed = Result(
        target="made_up", id="mixed/broadcast/ranks=2", suite="mixed", collective="broadcast",
        dtype=None, op=None, layout=None, ranks=2, outcome="wrong", breaches=breaches,
    )  # fmt: skip
    mixed.tallies = [tally_of(case, "mixed", "wrong", breaches) for case in cases[:2]]
    mixed.tallies.append(tally_of(cases[2], "mixed", "pass"))
    report.results.append(mixed)
    (finding,) = findings(report, "made_up")
    assert reach(finding, "dtype").unaffected == {"float32"}
    assert finding.headline == "Wrong results: int8 and int64 in broadcast, with 0-dim tensors"


def test_the_core_comes_first_and_lazy_views_last():
    def backend(case, ranks):
        if case.layout == "step" and case.collective == "reduce":
            return [Breach("crash", "call.survives", "", replace(case, layout="neg"))]
        if case.layout == "step":
            return case.collective == "all_reduce" and wrong(case, cause_kind="strides_ignored")
        is_refused = (case.collective, case.dtype) == ("broadcast", "int32")
        return is_refused and [Breach("error", "refusal.core", "RuntimeError: no", case)]

    assert [finding.headline for finding in found(backend)] == [
        "A core call is refused: int32 in broadcast",
        "Strides are ignored: all_reduce, with non-contiguous tensors",
        "Crash: reduce, with lazy conj or neg views",
    ]


def test_targets_differ_only_where_both_ran():
    report = report_of(good=lambda c, n: [], bad=lambda c, n: c.dtype == "int8" and wrong(c))
    for result in report.results:
        if result.target == "good" and result.collective != "reduce":
            result.outcome = "not_run"
    report.behaviours = {"good": {"a": "x", "b": "x", "c": "x"}, "bad": {"a": "x", "b": "y"}}
    (contrast,) = contrasts(report)
    assert (contrast.outcomes, len(contrast.cells)) == ({"good": "pass", "bad": "wrong"}, 20)
    assert behaviour_contrasts(report) == {"b": {"good": "x", "bad": "y"}}


def test_the_summary_fits_a_screen_however_much_fails():
    rules = iter(list(RULES) * 100)

    def backend(case, ranks):
        known = f"{case.dtype} {case.op} " * 30 if ranks == 2 else None
        return [Breach("wrong", next(rules), "a line\n" * 200, case, known=known)]

    lines = summary(report_of(made_up=backend), Path("out")).splitlines()
    after_the_capabilities = lines[lines.index("made_up: backend made_up") :]
    assert len(after_the_capabilities) <= 50
    assert max(map(len, lines)) <= 120
    assert "  again      collcheck repro suite/" in lines[-4]
    assert lines[-4].endswith(" --target made_up --seed 0 --ranks 2,3")
