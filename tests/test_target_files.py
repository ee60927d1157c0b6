"""Reading target files: spellings, mistakes and `extends`."""

import codecs
import itertools

import msgspec
import pytest
from case_digests import cases_by_cell

from collcheck.common.text import UsageError
from collcheck.targets.declarations import Support
from collcheck.targets.load import load_target
from collcheck.targets.registry import builtin_targets

CLEAN = """backend = "mine"
device = "mydev:{local_rank}"
imports = ["torch_mine"]
start_timeout = 60

[env]
LEVEL = "1"

[[supports]]
collectives = ["all_gather_single"]
dtypes = ["float16"]
ops = ["SUM"]
"""
DEFECT = '[[known_defects]]\nreason = "Ours."\noutcome = "hang"\n'


@pytest.fixture
def load(tmp_path):
    def load(content, name="mine"):
        path = tmp_path / f"{name}.toml"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_target(str(path))

    return load


@pytest.mark.parametrize(
    "content",
    [
        codecs.BOM_UTF8 + CLEAN.encode(),
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(" = ", "\N{NO-BREAK SPACE}= "),
        CLEAN.replace("SUM", "sum"),
        CLEAN.replace("SUM", "ReduceOp.SUM"),
        *(CLEAN.replace("float16", word) for word in ("fp16", "half", "torch.float16", " FP16 ")),
        CLEAN.replace("all_gather_single", "all_gather_into_tensor"),
        CLEAN.replace('dtypes = ["float16"]', 'DType = "float16"'),
        CLEAN.replace('["torch_mine"]', '"torch_mine"'),
        CLEAN.replace("start_timeout = 60", 'start-timeout = "60"'),
        CLEAN.replace('"1"', "1"),
        CLEAN.replace('"1"', "true"),
        CLEAN.replace('"mine"', '" Mine"'),
        CLEAN.replace("[[supports]]", "[supports]"),
    ],
    ids=itertools.count(),
)
def test_other_spellings_read_like_the_clean_file(load, content):
    assert load(content) == load(CLEAN)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("backend", "bakend", "unknown key 'bakend'; did you mean 'backend'?"),
        ('backend = "mine"', "", "the key 'backend' is missing"),
        ('"mine"', '""', "backend is empty"),
        ('"mine"', '"mine."', "backend: 'mine.' is not of the form"),
        ('"mine"', "3", "backend: expected text, got a whole number"),
        ('"mine"', "mine", "not valid TOML: Invalid value (at line 1"),
        ("float16", "flaot16", "supports[0]: dtypes: unknown dtype 'flaot16'; did you mean 'float"),
        ("SUM", "SUMM", "supports[0]: ops: unknown op 'SUMM'; did you mean 'SUM'?"),
        ("{local_rank}", "{rank}", "device: 'mydev:{rank}' is not of the form"),
        ("torch_mine", "torch-mine", "imports: 'torch-mine' is not of the form"),
        ("60", '"soon"', "start_timeout: expected a number, got text"),
        ("60", "0", "start_timeout: expected a number > 0"),
        ("start_timeout = 60", 'launcher = "spwan"', "did you mean 'spawn'?"),
        ("start_timeout = 60", 'leases = "share"', "did you mean 'shared'?"),
        ("start_timeout = 60", 'extends = "glo"', "extends: unknown target 'glo'; did you mean"),
        ("start_timeout = 60", 'extends = "mine.toml"', "leads back to this file"),
        ("start_timeout = 60", 'name = "gloo"', "the name 'gloo' means gloo on cpu"),
        ("start_timeout = 60", 'Backend = "other"', "the key 'backend' is given twice"),
        ('"1"', '[["a"]]', "env: LEVEL: expected text or a number"),
        ("LEVEL", '"A=B"', "cannot be a variable"),
        ('ops = ["SUM"]', 'torch = "2.6"', "supports[0]: torch: '2.6' is not a version range"),
        ('ops = ["SUM"]', 'ranks = ["two"]', "supports[0].ranks[0]: expected a whole number"),
        ('ops = ["SUM"]', 'adapter = "a:B"', "'adapter' belongs above the first table"),
        ("[[supports]]", "[[known_defects]]", "known_defects[0]: lacks the key outcome"),
    ],
)
def test_a_mistake_gets_one_line_with_its_place(load, old, new, message):
    with pytest.raises(UsageError) as raised:
        load(CLEAN.replace(old, new))
    assert message in str(raised.value)
    assert "mine.toml: " in str(raised.value)
    assert "\n" not in str(raised.value)


def test_the_command_line_shows_that_line_alone(collcheck):
    (collcheck.folder / "t.toml").write_text(CLEAN.replace("SUM", "SUMM"))
    run = collcheck.run("--target", "t.toml")
    (line,) = run.output.splitlines()
    assert run.status == 2
    assert line.endswith("t.toml: supports[0]: ops: unknown op 'SUMM'; did you mean 'SUM'?")


def test_extending_merges_tables_and_joins_lists(load):
    load(CLEAN.replace('LEVEL = "1"', 'LEVEL = "1"\nKEPT = "yes"') + DEFECT, "parent")
    child = load('extends = "parent.toml"\nimports = "more"\nenv = {LEVEL = 2}\n' + DEFECT)
    assert (child.name, child.backend, child.start_timeout) == ("mine", "mine", 60)
    assert child.env == {"LEVEL": "2", "KEPT": "yes"}
    assert child.imports == ["torch_mine", "more"]
    assert (len(child.supports), len(child.known_defects)) == (1, 2)


@pytest.mark.parametrize(
    ("line", "has_supports", "has_defects"),
    [
        ("", True, True),
        ('backend = "mine"', True, False),
        ('device = "cuda:{local_rank}"', True, False),
        ('backend = "mine"\ninherit = "known_defects"', False, True),
        ("inherit = []", False, False),
    ],
)
def test_defects_stay_with_their_backend(load, line, has_supports, has_defects):
    child, gloo = load(f'extends = "gloo"\n{line}'), load_target("gloo")
    assert child.supports == (gloo.supports if has_supports else [])
    assert child.known_defects == (gloo.known_defects if has_defects else [])


def test_a_file_keeps_a_builtin_name_only_for_that_backend(load):
    assert load('extends = "gloo"', "gloo").name == "gloo"
    assert load('backend = "mine"', "gloo").name == "mine-cpu"
    assert load('backend = "hccl"\ndevice = "hpu"', "hccl").name == "hccl-hpu"


@pytest.mark.parametrize("name", builtin_targets())
def test_a_builtin_target_survives_the_trip_to_a_rank(name):
    target = load_target(name)
    assert msgspec.json.decode(msgspec.json.encode(target), type=type(target)) == target


@pytest.mark.parametrize("name", ["hccl", "xccl", "gaudi"])
def test_targets_that_have_not_met_hardware_say_so(name):
    assert load_target(name).caveat == "not yet run on hardware"


@pytest.mark.parametrize(
    ("support", "is_promised"),
    [
        (Support(layouts=["contiguous"]), False),
        (Support(cells=["*"]), False),
        (Support(cells=["coalescing"]), True),
        (Support(modes=["coalesced"]), True),
    ],
)
def test_only_an_entry_that_names_blocks_promises_them(support, is_promised):
    ((cell, _, cases),) = cases_by_cell(tier="smoke", select=["coalescing/coalesced/all_reduce"])
    assert {support.covers(cell, case) for case in cases if case.mode != "sync"} == {is_promised}
