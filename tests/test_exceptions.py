"""What becomes of exceptions, exits and known hangs, on real ranks of a stand-in."""

from contextlib import closing

import pytest
from switchboard import Switchboard, verdict

from collcheck.oracle.case_plan import CasePlan
from collcheck.render.notices import unreviewed_refusals
from collcheck.spec.cases import Case
from collcheck.spec.cells import cells

EXCHANGE = "movement/all_to_all_single/float32"
GATHER = "movement/gather/float32"
FAULT, UNSTEADY = ("error", "call.no_fault"), ("error", "refusal.steady")
REFUSED = ("unsupported", None)
LISTED_HANG = '[[known_defects]]\nreason = "It hangs."\noutcome = "hang"\n'


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    with closing(Switchboard(tmp_path_factory.mktemp("raising"), "raising_gloo")) as board:
        yield board


@pytest.fixture(scope="module")
def run_listed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("listed")
    with closing(Switchboard(folder, "raising_gloo", LISTED_HANG)) as board:
        yield board


def rules(result):
    return {breach.rule for breach in result.breaches}


@pytest.mark.parametrize(
    ("change", "cell", "expected"),
    [
        ("junk_beside_a_refusal", EXCHANGE, ("wrong", "movement.exact")),
        ("junk_beside_a_refusal", "objects/all_gather_object/values", ("wrong", "object.intact")),
        ("attribute_errors", GATHER, FAULT),
        ("attribute_errors", "barrier/barrier/sync", FAULT),
        ("attribute_errors", "groups/translation", FAULT),
        ("attribute_errors", "groups/contiguous/all_reduce", FAULT),
        ("attribute_errors", "objects/gather_object/values", FAULT),
        ("attribute_errors", "state/mixed", FAULT),
        ("outsiders_raise", "groups/contiguous/all_reduce", FAULT),
        ("core_removed", "reductions/all_reduce/float32/SUM", ("error", "refusal.core")),
        ("barrier_exits", "barrier/barrier/sync", ("crash", "call.survives")),
        ("group_barrier_gives_no_handle", "groups/barrier/barrier/async", ("wrong", "call.result")),
        ("twelfth_group_raises", "groups/destroyed", UNSTEADY),
        ("communicators_leak", "groups/destroyed", UNSTEADY),
        ("descriptors_leak", "groups/destroyed", FAULT),
        ("live_groups_have_a_limit", "groups/translation", REFUSED),
        ("long_objects_have_a_limit", "objects/broadcast_object_list/padding", REFUSED),
        ("future_is_none", "handles/future/all_reduce", ("wrong", "call.result")),
        ("third_step_raises", "training/sharded_step/reduce_scatter", UNSTEADY),
        ("wrapping_raises", "training/ddp/plain", UNSTEADY),
        ("first_gather_raises", GATHER, UNSTEADY),
        ("long_gathers_raise", "sizes/edges/gather/float32", UNSTEADY),
        ("long_gathers_have_a_limit", "sizes/edges/gather/float32", REFUSED),
        ("error_codes", "objects/gather_object/values", REFUSED),
        ("error_codes", "objects/broadcast_object_list/values", REFUSED),
        ("error_codes", "topologies/1+2", REFUSED),
        ("tags_ignored", "behaviours/tags", ("wrong", "behaviour.legal")),
        ("unpicklable_is_passed_over", "objects/*/unpicklable", ("wrong", "object.intact")),
        ("transposed_refused", "state/turned/all_reduce", REFUSED),
        ("float64_counts_cut", "training/metric_sync", ("wrong", "reduction.exact")),
        ("sums_with_torch_add", "special/inf/all_reduce/complex64/SUM", ("pass", None)),
    ],
)
def test_the_verdict(run, change, cell, expected):
    result = run(cell, change)
    assert verdict(result) == expected, result.message
    assert not result.suite_error


@pytest.mark.parametrize(
    ("change", "rule"),
    [("junk_beside_a_hang", "call.returns"), ("junk_beside_a_crash", "call.survives")],
)
def test_ranks_that_returned_are_judged_beside_a_lost_one(run, change, rule):
    result = run(EXCHANGE, change, case_timeout=1)
    assert rules(result) == {rule, "movement.exact"}


def test_a_fault_shows_where_it_was_raised(run):
    message = run(GATHER, "attribute_errors").message
    assert "AttributeError" in message and "raising_gloo.py" in message


@pytest.mark.parametrize("cell", [GATHER, "barrier/barrier/sync", "groups/translation"])
def test_an_error_code_is_a_refusal_that_is_marked(run, cell):
    result = run(cell, "error_codes")
    assert verdict(result) == REFUSED
    assert result.unrecognized == {"RuntimeError: E1004": result.calls}


def test_a_target_settles_its_codes(tmp_path):
    with closing(Switchboard(tmp_path, "raising_gloo", "refusals = ['E10\\d\\d']")) as run:
        for change, cell in (("error_codes", GATHER), ("long_gathers_raise", "sizes/edges/gather")):
            result = run(cell, change)
            assert (verdict(result), result.unrecognized) == (REFUSED, {})


@pytest.mark.parametrize("cell", [GATHER, "objects/gather_object/values"])
def test_a_slip_in_the_harness_is_not_the_backends(run, cell):
    result = run(cell, "harness_slips")
    assert (result.outcome, result.breaches, result.cut_short) == ("not_run", [], True)
    assert "Traceback" in result.suite_error


@pytest.mark.parametrize(
    ("change", "cell", "cause"),
    [
        ("disk_is_full", GATHER, "No space left"),
        ("descriptors_run_out", "groups/translation", "Too many open files"),
    ],
)
def test_a_shortage_of_the_machine_is_not_the_backends(run, change, cell, cause):
    result = run(cell, change)
    assert (result.outcome, result.breaches) == ("not_run", []), result.message
    assert cause in result.machine_error and cause in result.message


def test_cases_that_are_inferred_are_counted(run):
    whole, result = (run("sizes/edges/scatter", c) for c in ("sound", "root_refuses_to_scatter"))
    assert (result.counts, result.inferred) == ({"unsupported": whole.calls}, whole.calls - 2)


def test_cases_that_are_left_out_are_counted(run):
    cell = "sizes/edges/all_to_all_single"
    whole, result = run(cell), run(cell, "every_call_hangs", case_timeout=1)
    assert result.outcome == "hang"
    assert result.counts["not_run"] == sum(result.untried.values()) > 0
    assert sum(result.counts.values()) == whole.calls


def test_a_slow_wrong_result_is_not_taken_for_a_known_hang(run_listed):
    assert run_listed(EXCHANGE, "every_call_hangs", case_timeout=1).known
    result = run_listed(EXCHANGE, "slow_and_wrong")
    assert (result.outcome, result.known) == ("wrong", False)


def test_the_cases_after_a_known_hang_are_checked(run_listed):
    result = run_listed(
        "sizes/short/all_to_all_single", "short_hangs_and_long_is_wrong", ranks=3, case_timeout=2
    )
    assert result.counts["hang"] and result.counts["wrong"] and not result.untried
    assert result.is_new_failure


def test_moved_storage_is_no_stray_write(run):
    assert rules(run("movement/broadcast/float32", "storage_is_shared_first")) == {
        "tensor.metadata"
    }


@pytest.mark.parametrize(
    ("change", "choice"), [("sound", "independent"), ("sums_with_torch_add", "spreads_nan")]
)
def test_complex_addition_is_a_behaviour(run, change, choice):
    result = run("behaviours/complex_parts/complex64", change)
    assert (result.outcome, result.behaviours) == ("pass", {"complex_parts/complex64": choice})


@pytest.mark.parametrize("field", ["form", "data", "mode", "side"])
def test_a_misspelt_value_raises(field):
    with pytest.raises(ValueError, match="unknown"):
        CasePlan(Case("all_gather", **{field: "bogus"}), 2, 0, {})


def test_a_misspelt_axis_raises():
    with pytest.raises(ValueError, match="dtpye"):
        cells("reductions", dtpye=["bfloat16"])


def test_a_pattern_that_takes_bugs_for_refusals_is_shown():
    (notice,) = unreviewed_refusals(["map::at", "^AttributeError"])
    assert [row.text for row in notice.rows] == ["^AttributeError matches every AttributeError"]
