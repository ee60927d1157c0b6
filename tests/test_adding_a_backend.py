"""The worked example of docs/targets.md, run as it stands there."""

import os
import re
import shlex
from pathlib import Path

PAGE = (Path(__file__).parent.parent / "docs" / "targets.md").read_text()
FILES = dict(re.findall(r"```(?:toml|python)\n# (\S+)\n(.*?)```", PAGE, re.DOTALL))
COMMANDS = [shlex.split(line) for line in re.findall(r"^\$ collcheck (.*)", PAGE, re.MULTILINE)]


def test_the_worked_example(collcheck):
    for name, text in FILES.items():
        (collcheck.folder / name).write_text(text)
    doctor, plain, tuned, _ = COMMANDS
    assert "mybackend: ready" in collcheck(*doctor).stdout

    run = collcheck(*plain, "--out", "plain", out="plain")
    assert (run.status, run.report["verdict"]) == (0, "pass")
    assert run.report["environment"]["mybackend"]["backend"] == "mybackend"

    run = collcheck(*tuned, "--out", "tuned", out="tuned")
    assert (run.status, run.report["verdict"]) == (0, "pass_with_known_defects")
    assert run.report["environment"]["tuned"]["algorithm"] == "ring"


def test_ranks_can_be_threads_that_a_module_beside_the_target_starts(collcheck):
    (folder := collcheck.folder / "elsewhere").mkdir()
    for name in ("threaded.toml", "mythreads.py"):
        (folder / name).write_text(FILES[name])
    command = [word.replace("threaded.toml", "elsewhere/threaded.toml") for word in COMMANDS[-1]]
    run = collcheck(*command, "--out", "out")
    assert (run.status, run.results[command[-1]]["outcome"]) == (0, "pass")
    assert [log.name for log in run.folder.glob("rank-logs/**/ranks=3/*.log")] == ["all.log"]


def test_a_package_ships_a_target(collcheck):
    site = collcheck.folder / "site"
    package, record = site / "torch_mybackend", site / "torch_mybackend-1.dist-info"
    package.mkdir(parents=True)
    record.mkdir()
    (package / "__init__.py").write_text("raise SystemExit('imported to find the file')")
    (package / "mybackend.toml").write_text(FILES["mybackend.toml"])
    (record / "METADATA").write_text("Name: torch_mybackend\nVersion: 1\n")
    entry = re.search(r'^mybackend = "(.*?)"', PAGE, re.MULTILINE)[1]
    (record / "entry_points.txt").write_text(
        f"[collcheck.targets]\nmybackend = {entry}\nlost = torch_mybackend\n"
    )
    env = {"PYTHONPATH": f"{site}{os.pathsep}{os.environ.get('PYTHONPATH', '')}"}

    assert collcheck("list", "--target", "mybackend", "--select", "world/*", env=env).status == 0
    lost = collcheck("list", "--target", "lost", env=env)
    assert lost.status == 2
    assert "holds lost.toml" in lost.stderr
