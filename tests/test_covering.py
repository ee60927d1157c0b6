"""The guarantee of `pairs`: every pair with a meaning is tried, and no refusal hides one."""

import itertools
import math

import pytest
from case_digests import cases_by_cell
from hypothesis import given, settings
from hypothesis import strategies as st
from switchboard import Switchboard, verdict

from collcheck.engine.suites import suites_module
from collcheck.spec.collectives import COLLECTIVES
from collcheck.spec.dtypes import DTYPES
from collcheck.spec.forms import FORMS
from collcheck.spec.layouts import LAYOUTS
from collcheck.spec.modes import MODES
from collcheck.spec.ops import OPS, meaning

covering = suites_module("helpers.covering")
AXES = {"a": range(5), "b": range(4), "c": range(3), "d": range(3)}
VALUES = [(axis, value) for axis, values in AXES.items() for value in values]
PAIRS = [pair for pair in itertools.combinations(VALUES, 2) if pair[0][0] != pair[1][0]]
GROUPS = [None, (0, 1, 3), (0, 1, 2), (1, 3), (1, 2, 3), (3,)]


def tried(refuses, stalls=()):
    """The rows that a backend is given, and the number that are left out."""
    rows = []

    def run(new):
        rows.extend(map(set, new))
        return [
            "stalls" if {*row} & {*stalls} else "fails" if refuses({*row}) else "passes"
            for row in new
        ]

    left_out = covering.Covering(AXES, lambda traits: True).try_every_pair(run)
    return rows, left_out


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.sets(st.sampled_from(VALUES), max_size=4))
def test_a_refused_value_hides_no_other(refused):
    rows, _ = tried(lambda row: row & refused)
    everyday = {(axis, 0) for axis in AXES}
    has_a_way = all({(a, v) for v in values} - refused for a, values in AXES.items())
    if has_a_way and len(refused & everyday) < 2:
        assert all(any(row >= {*pair} >= row & refused for row in rows) for pair in PAIRS)
    assert all(any(row >= {*pair} for row in rows) for pair in PAIRS)


@pytest.mark.parametrize("refused", [pair for pair in PAIRS if pair[0][1] and pair[1][1]], ids=str)
def test_a_refused_pair_hides_no_other(refused):
    rows, _ = tried(lambda row: row >= {*refused})
    accepted = [row for row in rows if not row >= {*refused}]
    assert [pair for pair in PAIRS if not any(row >= {*pair} for row in accepted)] == [refused]


def test_a_value_that_stalls_is_tried_once_and_its_cases_are_counted():
    rows, left_out = tried(lambda row: False, stalls=[("b", 2)])
    assert (sum(("b", 2) in row for row in rows), left_out) == (1, 5)


def size_of(case):
    count = math.prod(case.shape)
    return (
        case.size_class
        if count < 2
        else "long"
        if count > 60000
        else "medium"
        if count > 999
        else "short"
    )


def has_a_meaning(name, traits):
    """Written from the vocabulary alone, for the pairs that depend on no third value."""
    collective = COLLECTIVES[name]
    dtype, op, layout = traits.get("dtype"), traits.get("op"), traits.get("layout", "contiguous")
    dims, kinds, form = LAYOUTS[layout].dims, LAYOUTS[layout].kinds, traits.get("form", "plain")
    dtypes = [dtype] if dtype else [each for each in DTYPES if DTYPES[each].kind in kinds]
    is_split = collective.functional and collective.grows and op in ("PRODUCT", "MIN", "MAX")
    members = traits.get("group") or range(4)
    needs_dims = 0 not in dims or FORMS[form].is_uneven or FORMS[form].has_views
    return not any(
        [
            all(meaning(d, op) == "no" or (is_split and "complex" in d) for d in dtypes),
            dtype and DTYPES[dtype].kind not in kinds,
            layout == "neg" and dtype and dtype.startswith("float8"),
            traits.get("size") == "scalar" and (needs_dims or not collective.takes_scalars),
            form in ("stacked", "many") and 1 not in dims,
            form == "any_source" and traits.get("mode") == "in_flight",
            LAYOUTS[layout].context and traits.get("mode") == "other_thread",
            traits.get("root", 0) >= len(members),
            collective.point_to_point and len(members) == 1,
        ]
    )


def test_the_standard_tier_has_every_pair_for_every_entry_point():
    found = {
        cell["collective"]: cases
        for cell, _, cases in cases_by_cell(tier="standard", select=["pairs"])
    }
    assert found.keys() == COLLECTIVES.keys()
    for name, collective in COLLECTIVES.items():
        axes = {
            "dtype": DTYPES,
            "op": OPS if collective.reduces else [None],
            "size": ["scalar", "empty", "single", "short", "medium", "long"],
            "layout": LAYOUTS.keys() - {"sparse_coo"},
            "form": [*filter(collective.has_form, FORMS)],
            "mode": [*filter(collective.has_mode, MODES)],
            "group": GROUPS,
            "root": range(4),
        }
        rows = [
            {axis: size_of(case) if axis == "size" else getattr(case, axis) for axis in axes}
            for case in found[name]
        ]
        for one, other in itertools.combinations(axes, 2):
            missing = {*itertools.product(axes[one], axes[other])} - {
                (row[one], row[other]) for row in rows
            }
            assert not [p for p in missing if has_a_meaning(name, {one: p[0], other: p[1]})], name


def test_a_rare_pair_is_found_on_real_ranks_among_refusals(tmp_path):
    waivers = '[[known_defects]]\nreason = "gloo\'s own"\nlayouts = [%s]\noutcome = "wrong"'
    lazy = "'step', 'columns', 'expanded', 'transposed', 'channels_last', 'neg'"
    board = Switchboard(tmp_path, declarations=waivers % lazy)
    try:
        result = board("pairs/broadcast", "lone_int8_lost_among_refusals", ranks=4, tier="standard")
    finally:
        board.close()
    assert verdict(result) == ("wrong", "movement.exact")
    assert {(b.case.dtype, b.case.shape) for b in result.breaches if not b.known} == {("int8", ())}
