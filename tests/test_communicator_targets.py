"""Communicator targets without ranks: their files, classes, cells and cases."""

import math
import sys
from contextlib import suppress

import msgspec
import pytest
from case_digests import NeedsRanks, RecordingWorld
from hypothesis import given
from hypothesis import strategies as st
from stored_runs import assert_refused, command

from collcheck.engine.catalogue import planned
from collcheck.engine.fitting import Fitter
from collcheck.results.journal import verdict_of
from collcheck.results.model import Result, Run
from collcheck.results.settings import Settings
from collcheck.spec.cases import Case
from collcheck.spec.communicators import PARAMETERS
from collcheck.targets.declarations import Lossy
from collcheck.targets.load import load_target
from collcheck.targets.target import Target
from collcheck.targets.tensor_sizes import TensorSizes
from collcheck.worker.communicator_class import UnusableClassError, checked_methods, load_class

INIT = "class C:\n def __init__(self, context): pass\n"


def settings_of(methods, tier="standard", ranks=(1, 3), **keys):
    target = Target(name="c", backend="m:C", communicator="m:C", methods=methods, **keys)
    return Settings(targets=[target], ranks={"c": list(ranks)}, tier=tier)


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("import absent_library", "cannot import mine: ModuleNotFoundError: No module named"),
        ("class D: pass", "mine has no 'C'; choose from D"),
        ("def C(context): pass", "is a function, and not a class"),
        (INIT, "C has no collective; give it one of all_reduce, "),
        (INIT + " def allreduce(self, tensor, op): pass", "rename allreduce to all_reduce"),
        (INIT + " def all_reduce(self, x): pass", "(self, x) must be all_reduce(self, tensor, op)"),
        (
            INIT + " def reduce(self, tensor, op, dst): pass",
            "must be reduce(self, tensor, dst, op)",
        ),
        (INIT + " def send(self, tensor, dst): pass", "has send and no recv"),
        (INIT + " async def barrier(self): pass", "without async"),
        ("class C:\n def barrier(self): pass", "it needs __init__(self, context)"),
    ],
)
def test_an_unusable_class(source, words, tmp_path, monkeypatch):
    (tmp_path / "mine.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(UnusableClassError) as error:
        checked_methods(load_class("mine:C"))
    sys.modules.pop("mine", None)
    assert words in str(error.value)


def test_other_names_and_further_parameters_are_fine():
    class Mine:
        def __init__(self, ctx, verbose=False): ...
        def all_reduce(self, x, op="SUM", stream=None): ...
        def broadcast(self, *args): ...
        @staticmethod
        def all_gather(tensor): ...

        reduce = None

    assert checked_methods(Mine) == ["all_reduce", "all_gather", "broadcast"]


def test_it_is_refused_in_one_line_before_any_rank_starts(tmp_path, collcheck):
    (tmp_path / "mine.py").write_text(INIT + " def all_reduce(self, tensor): pass")
    (tmp_path / "mine.toml").write_text('communicator = "mine:C"')
    assert_refused(collcheck.run("--target", "mine.toml"), "must be all_reduce(self, tensor, op)")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('communicator = "m:C"\nbackend = "gloo"', "not both"),
        ('communicator = "m"', "is not of the form"),
        ('communicator = "m:C"\nmethods = ["barrier"]', "unknown key 'methods'"),
        ('backend = "gloo"\n[[tensor_sizes]]\nleast = 4', "only a communicator"),
        ('communicator = "m:C"\n[[tensor_sizes]]\nleast = 9\ngreatest = 8', "no multiple of 1"),
        ('backend = "gloo"\n[[lossy]]\nerror = 0.5', "lossy[0].error"),
        ('backend = "gloo"\n[[lossy]]\ndtypes = "fp16"', "lacks the key error"),
    ],
)
def test_a_bad_file(text, words, tmp_path):
    (tmp_path / "mine.toml").write_text(text)
    assert_refused(command("list", "--target", tmp_path / "mine.toml"), words)


def test_extending(tmp_path):
    files = {
        "base": 'communicator = "m:C"\n[[lossy]]\ncollectives = "reduce_scatter"\nerror = 0.1',
        "same": 'extends = "base.toml"',
        "group": 'extends = "base.toml"\nbackend = "gloo"',
    }
    for name, text in files.items():
        (tmp_path / f"{name}.toml").write_text(text)
    same, group = (load_target(str(tmp_path / f"{name}.toml")) for name in ("same", "group"))
    assert (same.communicator, same.torch_defects) == ("m:C", [])
    assert "reduce_scatter_single" in same.lossy[0].collectives
    assert (group.communicator, group.lossy) == ("", [])


@pytest.mark.parametrize(
    "settings",
    [
        settings_of([*PARAMETERS], tier="smoke", ranks=[2, 3]),
        settings_of(["send", "recv"]),
        settings_of(["all_reduce"], tensor_sizes=[TensorSizes(least=4096, multiple=64)]),
    ],
    ids=["all", "send", "all_reduce"],
)
def test_every_cell_has_a_case_that_fits(settings):
    (target,) = settings.targets
    for _, cell, check in planned(settings):
        # These are programs, which count their own checks.
        if cell.id.startswith(("barrier/", "leaks/calls/barrier/", "world/", "state/unused/")):
            continue
        world, fitter = RecordingWorld(cell, settings), Fitter(target, cell, {})
        with suppress(NeedsRanks):
            check(world, cell)
        fitted = next(filter(None, map(fitter.fitted, world.cases)), None)
        assert fitted, cell.id
        assert fitter.fitted(fitted) == fitted, cell.id


def test_cells_exist_only_for_its_methods():
    ids = {cell.id for _, cell, _ in planned(settings_of(["barrier"], ranks=[3]))}
    names = ["barrier/barrier/sync", "barrier/long/barrier", "leaks/calls/barrier", "state/unused"]
    assert ids == {f"{name}/ranks=3" for name in (*names, "world/device", "world/teardown")}


def test_a_lossy_process_group_keeps_the_cells_that_can_judge_it():
    lossy = [Lossy(collectives=["all_reduce"], dtypes=["float32"], error=0.01)]
    target = Target(name="c", backend="gloo", lossy=lossy)
    settings = Settings(targets=[target], ranks={"c": [3]}, tier="smoke")
    ids = {cell.id.removesuffix("/ranks=3") for _, cell, _ in planned(settings)}
    assert {"reductions/all_reduce/float32/SUM", "special/nan/all_reduce/float16/SUM"} <= ids
    assert not {"special/nan/all_reduce/float32/SUM", "training/ddp/plain"} & ids


@given(
    st.lists(st.integers(0, 300), max_size=3).map(tuple),
    st.integers(0, 5000),
    st.integers(1000, 100000),
    st.sampled_from([1, 6, 16, 128]),
    st.sampled_from(["all_reduce", "reduce_scatter_single"]),
)
def test_the_nearest_shape_is_allowed(shape, least, span, multiple, collective):
    sizes = TensorSizes(least=least, greatest=least + span, multiple=multiple)
    found = sizes.nearest_shape(Case(collective, shape=shape), 3)
    assert sizes.takes(math.prod(found) * 4 * (1 if collective == "all_reduce" else 3))
    assert sizes.nearest_shape(Case(collective, shape=found), 3) == found


def test_a_run_in_which_no_call_passed_is_incomplete():
    settings = settings_of(["all_reduce"], tier="smoke", ranks=[3])
    run = Run(collcheck="", command=[], started="", settings=settings)

    def verdict(passing):
        results = []
        for _, cell, _ in planned(settings):
            outcome = "pass" if cell.suite in passing else "unsupported"
            changes = {"outcome": outcome, "counts": {outcome: 1}, "cut_short": False}
            results.append(msgspec.structs.replace(Result.planned("c", cell), **changes))
        return verdict_of(results, run, [])

    assert (verdict(["world"]), verdict(["world", "sizes"])) == ("incomplete", "pass")
