"""The rule for leaks, in the `leaks` suite and in a soak run."""

from pathlib import Path

import pytest

GROWING = f"""\
extends = "gloo"
name = "growing"
adapter = "device_memory:GrowingAdapter"
python_path = ['{Path(__file__).parent / "stand_ins"}']
"""


@pytest.mark.parametrize(("blocks", "outcome"), [(200, "pass"), (10**9, "wrong")])
def test_device_memory_must_level_off(collcheck, blocks, outcome):
    (collcheck.folder / "t.toml").write_text(GROWING)
    options = "--target=t.toml", "--tier=smoke", "-n0", "--select=leaks/calls"
    (result,) = collcheck.run(*options, env={"POOL_BLOCKS": str(blocks)}).results.values()
    assert result["outcome"] == outcome
    assert all("pool bytes for each call" in each["message"] for each in result["breaches"])


@pytest.mark.parametrize(("blocks", "outcome"), [(20, "pass"), (10**9, "wrong")])
@pytest.mark.slow
def test_a_soak_run_has_the_same_rule(collcheck, blocks, outcome):
    (collcheck.folder / "t.toml").write_text(GROWING)
    options = "--target=t.toml", "--soak=12s", "--ranks=1"
    (result,) = collcheck.run(*options, env={"POOL_BLOCKS": str(blocks)}).results.values()
    if result["soak"]["calls"] < 10_000:
        pytest.skip("this machine made too few calls for growth to be judged")
    assert result["outcome"] == outcome
    assert all(each["rule"] == "resources.level_off" for each in result["breaches"])
