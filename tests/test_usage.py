"""Bad usage gets one line and exit status 2, and ordinary variations read the same."""

import shlex

import click
import pytest

from collcheck.cli._commands import commands
from collcheck.common.text import suggestion
from collcheck.targets.target import Target


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["rnu"], "did you mean 'run'"),
        (["run", "--teir", "smoke"], "did you mean '--tier'"),
        (["run", "--tier", "smok"], "did you mean 'smoke'"),
        (["run", "--target", "glo"], "did you mean 'gloo'"),
        (["run", "--target", "absent.toml"], "absent.toml"),
        (["run", "--ranks", "2,x"], "--ranks: 'x'"),
        (["run", "--ranks", "0"], "--ranks: '0'"),
        (["run", "--ranks", "100000"], "--ranks: '100000'"),
        (["run", "--seed", "1.5"], "--seed"),
        (["run", "--case-timeout", "nan"], "--case-timeout"),
        (["run", "-n", "many"], "-n"),
        (["run", "--select", "reductions/all_reduce/flaot32"], "did you mean 'float32'"),
        (["list", "--select", "*/SUMM/*"], "did you mean 'SUM'"),
        (["list", "--select", "*/ranks=7"], "--ranks"),
        (["list", "--select", "allreduce"], "did you mean 'all_reduce'"),
        (["list", "--select", "float16"], "did you mean '*/float16'"),
        (["run", "--tier", "nightly"], "'nightly'; choose from smoke, standard, full"),
    ],
)
def test_one_line_names_the_cause(collcheck, arguments, said):
    done = collcheck(*arguments)
    assert done.status == 2
    assert said in done.stderr
    assert len(done.output.strip().splitlines()) == 1
    assert not any(collcheck.folder.iterdir())


@pytest.mark.parametrize("pattern", ["Reductions/all_reduce/fp16/sum", "red*/ALL_REDUCE/half/Sum/"])
def test_other_spellings_select_the_same_cell(collcheck, pattern):
    listed = collcheck("list", "--ranks=2", "--select", pattern).stdout.split()
    assert listed == ["reductions/all_reduce/float16/SUM/ranks=2"]


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("tolerance", None),
        ("module", None),
        ("lancher", "launcher"),
        ("devcie", "device"),
        ("pythonpath", "python_path"),
        ("timeout", "start_timeout"),
    ],
)
def test_only_a_close_word_is_suggested(typed, meant):
    expected = f"did you mean {meant!r}?" if meant else "nothing has a similar name"
    assert suggestion(typed, Target.__struct_fields__) == expected


def test_a_collective_selects_its_cells_in_every_suite(collcheck):
    def listed(*options):
        return sorted(collcheck("list", "--tier=smoke", *options).stdout.split())

    every = listed()
    own = [cell for cell in every if "/all_reduce/" in cell]
    # `groups` is also a later word of some ids, and still means only the suite.
    assert any("/groups/" in cell for cell in every)
    expected = [cell for cell in every if cell in own or cell.startswith("groups/")]
    assert len({cell.partition("/")[0] for cell in own}) > 5
    assert listed("--select=all_reduce", "--select=groups") == expected


@pytest.mark.parametrize("name", ["", *commands.list_commands(None)])
def test_help_has_examples_that_parse(name, capsys):
    commands.main([*name.split(), "--help"], "collcheck", standalone_mode=False)
    shown = capsys.readouterr().out.partition("Examples:")[2].splitlines()
    examples = [shlex.split(line.partition(">")[0]) for line in shown if "  collcheck " in line]
    assert examples
    for _, command, *arguments in examples:
        assert name in ("", command)
        if "--help" not in arguments:
            commands.get_command(click.Context(commands), command).make_context(command, arguments)


def test_an_earlier_run_is_replaced_only_when_asked(collcheck):
    cell = ("--select=world/identity", "--ranks=1")
    assert collcheck.run(*cell).status == 0
    notes, report = collcheck.folder / "out/notes.txt", collcheck.folder / "out/report.json"
    notes.write_text("mine")
    first = report.read_bytes()
    assert "--overwrite" in collcheck.run(*cell).stderr
    assert collcheck.run("--select=nothing", "--overwrite").status == 2
    assert report.read_bytes() == first
    assert collcheck.run(*cell, "--overwrite", "--seed=1").status == 0
    assert report.read_bytes() != first
    assert notes.read_text() == "mine"


@pytest.mark.parametrize("arguments", [["--help"], ["list", "--tier=smoke"]])
def test_torch_is_not_imported(collcheck, arguments):
    done = collcheck(*arguments, env={"PYTHONPROFILEIMPORTTIME": "1"})
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert done.status == 0
    assert "click" in imported
    assert "torch" not in imported


def test_a_word_of_an_id_that_also_spells_a_dtype_selects_that_id(collcheck):
    listed = collcheck("list", "--select=sizes/short/all_gather_into_tensor", "--tier=smoke")
    assert "sizes/short/all_gather_single/ranks=3" in listed.stdout
