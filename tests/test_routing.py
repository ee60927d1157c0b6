"""The routing cells fail where calls or tensors go elsewhere than the target says."""

ADAPTER = """
import torch
from collcheck.worker.adapter import Adapter

class StaysOnTheCpu(Adapter):
    def select_device(self):
        return torch.device("cpu")
"""
TARGETS = {
    "honest": 'options.served_by = "torch.distributed"',
    "bypassed": 'options.served_by = "torch.dist"',
    "misplaced": 'device = "xla"\nadapter = "astray:StaysOnTheCpu"',
}


def test_another_module_or_device_is_seen(collcheck):
    (collcheck.folder / "astray.py").write_text(ADAPTER)
    for name, lines in TARGETS.items():
        (collcheck.folder / f"{name}.toml").write_text(f'backend = "gloo"\n{lines}')
    targets = [f"--target={name}.toml" for name in TARGETS]
    run = collcheck.run(*targets, "--ranks=2", "--select=routing", "-n0")
    assert {(result["target"], result["rule"]) for result in run.report["results"]} == {
        ("honest", None),
        ("bypassed", "world.served"),
        ("misplaced", "world.device"),
    }
