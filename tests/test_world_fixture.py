"""The public `world` fixture, from a project of the user's own."""

import subprocess
import sys
from xml.etree import ElementTree

USER_TESTS = """
import os
import time
import traceback

import pytest
from own_module import HALF

def mean_loss(rank, scale=1):
    import torch
    import torch.distributed as dist

    loss = torch.tensor(rank + 1.0)
    dist.all_reduce(loss)
    return scale * loss.item() / dist.get_world_size()

def fails_on_rank_1(rank):
    import torch.distributed as dist

    if rank == 1:
        raise KeyError("missing weight")
    dist.barrier()

def test_values_come_back_in_rank_order(world):
    assert world.run(lambda rank: (rank, HALF())) == [(rank, 0.5) for rank in range(world.size)]
    assert world.devices == ["cpu"] * world.size

@pytest.mark.ranks(2)
def test_arguments(world):
    assert world.run(mean_loss, 2) == [3.0, 3.0]

@pytest.mark.ranks(2)
def test_an_exception_comes_with_its_traceback(world):
    with pytest.raises(KeyError, match="missing weight") as caught:
        world.run(fails_on_rank_1)
    shown = "".join(traceback.format_exception(caught.value))
    assert "on rank 1" in shown and "in fails_on_rank_1" in shown
    assert world.run(mean_loss) == [1.5, 1.5]

@pytest.mark.ranks(2)
def test_a_death_is_an_exception(world):
    with pytest.raises(Exception, match="rank 1 exited with status 7"):
        world.run(lambda rank: rank and os._exit(7))
    assert world.run(mean_loss) == [1.5, 1.5]

def four_ways(rank):
    if rank == 1:
        raise KeyError("missing weight")
    if rank == 2:
        os.kill(os.getpid(), 9)
    if rank == 3:
        time.sleep(600)
    return "fine"

@pytest.mark.ranks(4)
def test_outcomes_raise_for_nothing(world):
    outcomes = returned, raised, died, hung = world.outcomes(four_ways, timeout=5)
    assert [each.state for each in outcomes] == ["returned", "raised", "died", "hung"]
    assert (returned.value, type(raised.exception), died.exit_status) == ("fine", KeyError, -9)
    assert "in four_ways" in hung.message
    assert [each.value for each in world.outcomes(mean_loss)] == [2.5] * 4
"""


ENDINGS = """
import time

import pytest

def prints_and_fails(rank):
    print(f"loss on {rank}", end="")
    assert rank == 0, "this line is shown"

def fails_late(rank):
    if rank == 0:
        pytest.skip("no card")
    time.sleep(1.5)
    raise KeyError("late")

def waits_for_the_skipper(rank):
    import torch.distributed as dist

    if rank == 0:
        pytest.skip("no card")
    dist.barrier()

def test_prints(world): world.run(prints_and_fails)
def test_skip(world): world.run(lambda rank: pytest.skip("no card"))
def test_one_skips(world): world.run(lambda rank: rank and pytest.skip("no card"))
def test_importorskip(world): world.run(lambda rank: pytest.importorskip("no_such_module"))
def test_xfail(world): world.run(lambda rank: pytest.xfail("a known bug"))
def test_fail(world): world.run(lambda rank: pytest.fail("too slow") if rank else pytest.xfail())
def test_fails_late(world): world.run(fails_late)
def test_waits(world): world.run(waits_for_the_skipper)
"""


def test_what_a_rank_prints_raises_or_skips_is_the_tests_own(tmp_path):
    (tmp_path / "test_mine.py").write_text(ENDINGS)
    options = ["--ranks=2", "--case-timeout=4", "--junit-xml=out.xml"]
    command = [sys.executable, "-m", "pytest", "-p", "collcheck.plugin", *options]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    cases = ElementTree.parse(tmp_path / "out.xml").findall(".//testcase")
    endings = {case.get("name").partition("[")[0]: case[0].attrib for case in cases}
    expected = {
        "test_prints": (None, "AssertionError: this line is shown"),
        "test_skip": ("pytest.skip", "no card"),
        "test_one_skips": ("pytest.skip", "no card"),
        "test_importorskip": ("pytest.skip", "no_such_module"),
        "test_xfail": ("pytest.xfail", "a known bug"),
        "test_fail": (None, "Failed: too slow"),
        "test_fails_late": (None, "KeyError: 'late'"),
        "test_waits": (None, "rank 0 had left with Skipped: no card"),
    }
    for name, (skip, message) in expected.items():
        assert endings[name].get("type") == skip, name
        assert message in endings[name]["message"].splitlines()[0]
    captured = done.stdout.partition("Captured stdout call")[2]
    assert "[rank 0] loss on 0\n" in captured and "[rank 1] loss on 1\n" in captured
    assert 'test_mine.py", line 8, in prints_and_fails' in done.stdout
    assert 'assert rank == 0, "this line is shown"' in done.stdout


def test_a_users_own_tests(tmp_path):
    (tmp_path / "own_module.py").write_text("def HALF(): return 0.5")
    (tmp_path / "conftest.py").write_text('pytest_plugins = ["collcheck.plugin"]')
    (tmp_path / "test_mine.py").write_text(USER_TESTS)
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "--ranks=1,3"],
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout
    assert "6 passed" in done.stdout
    assert not (tmp_path / "reports").exists()


def test_a_world_of_no_ranks_is_refused(tmp_path):
    (tmp_path / "test_mine.py").write_text(
        "import pytest\n@pytest.mark.ranks(0)\ndef test_nothing(world): pass"
    )
    command = [sys.executable, "-m", "pytest", "-p", "collcheck.plugin"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, "ranks takes whole numbers from 1" in done.stdout) == (2, True)
