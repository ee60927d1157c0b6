"""What stops a command from outside gives one line and status 2, and leaves nothing behind."""

import json
import os
import resource
import signal
from pathlib import Path

import pytest
from stored_runs import assert_refused, command, copy_runs
from unruly import TARGET, assert_nothing_left, processes_of, start, wait_for

RUN = ["run", "--tier=smoke", "--ranks=2", "--select=reductions/all_reduce/float32", "--out=out"]
DEEP = 100_000
NO_BYTECODE = {"PYTHONDONTWRITEBYTECODE": "1"}  # under a size limit, Python would cache half a file


def assert_ended(process, folder, cause):
    """The cause is the one line of standard error, or else it is in the summary's verdict."""
    output, errors = (text or "" for text in process.communicate(timeout=200))
    assert process.returncode == 2, output + errors
    assert "Traceback" not in output and "INTERNALERROR" not in output
    (line,) = errors.splitlines() or [x for x in output.splitlines() if x.startswith("Verdict")]
    assert cause in line
    assert_nothing_left(folder)


def limited(kind, amount):
    return lambda: resource.setrlimit(kind, (amount, amount))


@pytest.mark.parametrize("args", [["--help"], [*RUN, "-n0"], [*RUN, "-n2"]], ids=" ".join)
def test_a_closed_pipe(tmp_path, args):
    reading, writing = os.pipe()
    os.close(reading)
    with open(writing, "wb") as pipe:
        assert_ended(start(tmp_path, *args, stdout=pipe), tmp_path, "Broken pipe")
    assert list((tmp_path / "tmp").iterdir()) == []


@pytest.mark.parametrize("args", [["list"], ["selftest", "--list"]], ids=" ".join)
def test_a_listing_whose_reader_has_stopped_ends_without_a_message(tmp_path, args):
    reading, writing = os.pipe()
    os.close(reading)
    with open(writing, "wb") as pipe:
        listing = start(tmp_path, *args, stdout=pipe, env={"PYTHONUNBUFFERED": ""})
    assert (listing.communicate(timeout=200)[1], listing.returncode) == ("", 2)


def test_a_pipe_that_closes_during_the_run_costs_no_result(tmp_path):
    run = start(tmp_path, *RUN, "-n0", "-v")
    wait_for((tmp_path / "out/results.jsonl").exists, run)
    run.stdout.close()
    assert_ended(run, tmp_path, "Broken pipe")
    report = json.loads((tmp_path / "out/report.json").read_text())
    assert (report["verdict"], "Broken pipe" in report["run"]["stopped"]) == ("incomplete", True)


def test_output_to_a_full_disk(tmp_path):
    with open("/dev/full", "wb") as full:
        assert_ended(start(tmp_path, "schema", stdout=full), tmp_path, "No space left")


def test_no_room_for_the_journal(tmp_path):
    limit = limited(resource.RLIMIT_FSIZE, 200)
    run = start(tmp_path, *RUN, "-n0", "--redact", env=NO_BYTECODE, preexec_fn=limit)
    assert_ended(run, tmp_path, "File too large")
    assert list((tmp_path / "out").iterdir()) == []


@pytest.mark.parametrize("file", ["report.html.partial", "rank-logs/main/mine/ranks=2/rank1.log"])
def test_no_room_for_a_later_file(tmp_path, file):
    (tmp_path / "out" / file).parent.mkdir(parents=True)
    (tmp_path / "out" / file).symlink_to("/dev/full")
    (tmp_path / "mine.toml").write_text(TARGET)
    run = start(tmp_path, *RUN, "-n0", "--target=mine.toml", env={"MANNER": "greets"})
    assert_ended(run, tmp_path, "No space left")
    assert list(tmp_path.rglob("*.partial")) == []


@pytest.mark.slow
def test_a_journal_that_cannot_grow_can_be_resumed(tmp_path, collcheck):
    run, journal = start(tmp_path, *RUN, "-n2", env=NO_BYTECODE), tmp_path / "out/results.jsonl"
    wait_for(lambda: journal.exists() and journal.read_bytes().endswith(b"\n"), run)
    resource.prlimit(run.pid, resource.RLIMIT_FSIZE, [journal.stat().st_size + 50] * 2)
    assert_ended(run, tmp_path, "results.jsonl: File too large")
    assert collcheck.run("--resume", "-n0").status == 0


@pytest.mark.parametrize(("descriptors", "workers"), [(8, 0), (16, 0), (16, 2)])
def test_too_few_descriptors(tmp_path, descriptors, workers):
    limit = limited(resource.RLIMIT_NOFILE, descriptors)
    run = start(tmp_path, *RUN, f"-n{workers}", preexec_fn=limit)
    assert_ended(run, tmp_path, "Too many open files")


def test_a_rank_that_dies_of_a_limit_at_start_up_is_no_failure(tmp_path):
    (tmp_path / "mine.toml").write_text(TARGET)
    env = {"MANNER": "no_descriptors_at_start"}
    assert_ended(start(tmp_path, *RUN, "--target=mine.toml", env=env), tmp_path, "Too many open")
    results = json.loads((tmp_path / "out/report.json").read_text())["results"]
    assert {result["outcome"] for result in results} == {"not_run"}


@pytest.mark.parametrize("more", [[], ["--resume"]])
def test_a_name_that_is_too_long(tmp_path, more):
    assert_ended(start(tmp_path, *RUN, "--out", "x" * 300, *more), tmp_path, "name too long")


def test_plain_pytest_ends_alike(tmp_path):
    root, out = Path(__file__).parent.parent, f"--out={tmp_path / ('x' * 300)}"
    assert_ended(start(tmp_path, out, module="pytest", cwd=root), tmp_path, "name too long")


def runs(folder, word):
    return any(word in " ".join(process.info["cmdline"] or ()) for process in processes_of(folder))


@pytest.mark.parametrize(
    ("process", "options", "number", "cause"),
    [
        ("worker.probe", ["--target=mine.toml"], signal.SIGTERM, "ended by SIGTERM"),
        ("sys.stdin.readline", ["-n2"], signal.SIGINT, "interrupted"),
        ("ranks.server", ["-n0", "--redact"], signal.SIGINT, "interrupted"),
        ("ranks.server", ["-n2"], signal.SIGTERM, "ended by SIGTERM"),
    ],
    ids=["probe", "workers", "fork server", "a worker's fork server"],
)
def test_a_signal_during_start_up(tmp_path, process, options, number, cause):
    (tmp_path / "mine.toml").write_text(TARGET)
    run = start(tmp_path, *RUN, *options)
    wait_for(lambda: runs(tmp_path, process), run)
    os.killpg(run.pid, number)
    assert_ended(run, tmp_path, cause)


NESTED = {
    "report.json": '{"x":' + "[" * DEEP + "]" * DEEP + ',"schema":1}',
    "results.jsonl": '{"x":' + "[" * DEEP + "]" * DEEP + ',"schema":1}\n',
    "snapshot.toml": "x = " + "[" * DEEP + "]" * DEEP,
}


@pytest.mark.parametrize("name", NESTED)
def test_a_nested_file(tmp_path, name):
    (tmp_path / name).write_text(NESTED[name])
    assert_refused(command("diff", tmp_path / name, tmp_path / name), name, "nested too deeply")


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ('{"type":"Met","target":"mine","environment":{}}', "damaged"),
        ('{"type":"Met","environment":{"x":' + "[" * DEEP + "]" * DEEP + "}}", "nested too deeply"),
        ('{"type":"Met","target":"mine","environment":{"ranks":[1,2,3]}}', "damaged"),
    ],
    ids=["no ranks", "nested", "odd ranks"],
)
def test_a_damaged_journal(tmp_path_factory, tmp_path, monkeypatch, line, words):
    copy_runs(tmp_path_factory, tmp_path, monkeypatch)
    with open("healthy/results.jsonl", "a") as journal:
        print(line, file=journal)
    assert_refused(command("report", "healthy/results.jsonl"), words)
