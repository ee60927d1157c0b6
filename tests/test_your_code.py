"""--object-gather, --ddp-wrapper and --topology, through the command line."""

import shutil

import pytest
from switchboard import STAND_INS

LAYOUT = "tasks:\n  0: {gres_ratio: 2}\n  1: {name: réid}\n"


def test_the_users_code_is_found_in_the_working_folder(collcheck):
    for name in ("gather_helpers.py", "ddp_wrappers.py"):
        shutil.copy(STAND_INS / name, collcheck.folder)
    (collcheck.folder / "layout.yaml").write_text(LAYOUT, encoding="utf-8-sig", newline="\r\n")
    run = collcheck.run(
        *("--tier=smoke", "--ranks=2,3", "--select=user/*/ranks=3", "--select=user/topology"),
        "--object-gather=gather_helpers:sound",
        "--ddp-wrapper=ddp_wrappers:Sound",
        "--topology=layout.yaml",
    )
    assert run.status == 0, run.output
    outcomes = {name: result["outcome"] for name, result in run.results.items()}
    assert len(outcomes) == 13
    assert {name: outcome for name, outcome in outcomes.items() if outcome != "pass"} == {
        "user/ddp_wrapper/device_ids/ranks=3": "unsupported",
        "user/topology/ranks=2": "not_run",
    }


@pytest.mark.parametrize(
    ("option", "words"),
    [
        ("--object-gather=mine.gather", "--object-gather: 'mine.gather' is not MODULE:FUNCTION"),
        ("--object-gather=mine:gahter", "mine has no 'gahter'; did you mean 'gather'?"),
        ("--object-gather=mine.py:gather", "name the module without .py"),
        ("--ddp-wrapper=mine:SIZE", "--ddp-wrapper: mine:SIZE cannot be called"),
        ("--ddp-wrapper=absent:Wrapper", "No module named 'absent'"),
        ("--topology=absent.yaml", "absent.yaml: No such file"),
        ("--topology=layout.yaml", "add up to 3, which does not divide a world of 4; --ranks 3, 6"),
    ],
)
def test_what_cannot_be_used_is_refused_before_the_run(collcheck, option, words):
    (collcheck.folder / "mine.py").write_text("print('loading')\nSIZE = 1\ngather = list\n")
    (collcheck.folder / "layout.yaml").write_text(LAYOUT, encoding="utf-8")
    run = collcheck.run("--target=gloo", "--ranks=4", option)
    assert run.status == 2
    (line,) = run.output.strip().splitlines()
    assert words in line
    assert not run.folder.exists()
