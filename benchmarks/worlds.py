"""How many worlds and groups each tier needs, with one worker. Arguments name the tiers."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

STAND_INS = Path(__file__).parent.parent / "tests" / "stand_ins"
# The selftest's correct backend, set to refuse non-contiguous tensors.
CONTIGUOUS_ONLY = """
backend = "reference"
imports = "collcheck.selftest.backend"
options.preload = "collcheck.selftest.backend"
env.COLLCHECK_FAULT_FILE = '{switch}'
"""


def measure(target, tier, out):
    command = [sys.executable, "-m", "collcheck", "run", "--target", target, "--tier", tier]
    done = subprocess.run([*command, "-n0", "--out", out], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    report = json.loads(Path(out, "report.json").read_text())
    (startup,) = report["startup"].values()
    inferred = sum(result["inferred"] for result in report["results"])
    print(
        f"{target.stem}, {tier}: {startup['worlds']} worlds, {startup['groups']} groups,"
        f" {inferred} refusals inferred"
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        switch, correct = folder / "switch", folder / "contiguous-only.toml"
        switch.write_text("contiguous_only")
        correct.write_text(CONTIGUOUS_ONLY.format(switch=switch))
        stand_ins = [STAND_INS / "npu/hccl-stand-in.toml", STAND_INS / "nccl/nccl-stand-in.toml"]
        for tier in sys.argv[1:] or ["smoke", "standard"]:
            for target in [correct, *stand_ins]:
                measure(target, tier, folder / f"{target.stem}-{tier}")
