"""`collcheck doctor`, unavailable targets, and the default target and world sizes."""

import json
import os
import subprocess
import sys

import pytest
from npu_host import needs_stand_in, npu_host

from collcheck.engine.target_selection import _default_sizes, _device_files_in, _with_hardware
from collcheck.spec.tiers import TIERS
from collcheck.targets.load import load_target
from collcheck.targets.registry import builtin_targets
from collcheck.targets.target import Target

NO_CANN = "raise ImportError('libhccl.so: cannot open shared object file')"


def install(site, entry_points, files):
    """A package as pip would leave it. Returns the environment that sees it."""
    record = {"METADATA": "Name: vendor\nVersion: 1\n", "entry_points.txt": entry_points}
    for name, text in (files | {f"vendor-1.dist-info/{k}": v for k, v in record.items()}).items():
        (site / name).parent.mkdir(parents=True, exist_ok=True)
        (site / name).write_text(text)
    return os.pathsep.join(filter(None, [str(site), os.environ.get("PYTHONPATH")]))


@pytest.fixture
def without_cann(tmp_path):
    """Like the real wheel, this stand-in is loaded by `import torch`, and fails."""
    entry = "[torch.backends]\ntorch_npu = torch_npu:_autoload\n"
    return {"PYTHONPATH": install(tmp_path / "site", entry, {"torch_npu/__init__.py": NO_CANN})}


def test_gloo_is_ready_beside_a_torch_npu_without_cann(collcheck, without_cann):
    doctor = collcheck("doctor", "gloo", "--target=hccl", "--json", env=without_cann)
    gloo, hccl = json.loads(doctor.stdout)
    assert doctor.status == 2
    assert (gloo["ready"], gloo["environment"]["backend"]) == (True, "gloo")
    assert not hccl["ready"]
    assert "libhccl.so" in hccl["problem"]
    assert "set_env.sh" in hccl["remedy"]


def test_an_unavailable_target_is_one_line_and_no_run(collcheck, without_cann):
    run = collcheck.run("--target=gloo", "--target=hccl", env=without_cann)
    (line,) = run.output.splitlines()
    assert run.status == 2
    assert "target hccl is unavailable: ImportError: libhccl.so" in line
    assert not run.folder.exists()
    assert collcheck("list", "--target=gaudi", "--select=world/*").status == 0


def test_a_missing_module_is_found_before_any_target_runs(collcheck):
    (collcheck.folder / "t.toml").write_text('backend = "t"\nimports = "torch_absent.backend"')
    run = collcheck.run("--target=gloo", "--target=t.toml")
    assert run.status == 2
    assert "target t is unavailable: the module torch_absent is not installed" in run.stderr


def test_a_backend_that_answers_for_another_is_unavailable(collcheck):
    (collcheck.folder / "t.toml").write_text('backend = "nccl"\nimports = "redirect"')
    (collcheck.folder / "redirect.py").write_text(
        "import torch.distributed as dist\nstock = dist.init_process_group\n"
        "dist.init_process_group = lambda backend, **rest: stock('gloo', **rest)"
    )
    run = collcheck.run("--target=t.toml", "--ranks=1", "--select=reductions/all_reduce/int32/*")
    assert run.status == 2
    assert "asked for nccl, and got gloo" in run.stdout
    assert {result["outcome"] for result in run.results.values()} == {"not_run"}


def test_doctor_outlives_an_import_that_aborts(collcheck):
    (collcheck.folder / "t.toml").write_text('backend = "t"\nleases = "all"\nimports = "bad"')
    (collcheck.folder / "bad.py").write_text("import os; os.write(2, b'no driver'); os.abort()")
    doctor = collcheck("doctor", "t.toml")
    assert doctor.status == 2
    assert "ended the process (Aborted): no driver" in doctor.stdout


RAISES = "def load():\n    raise OSError('no runtime')\n"
THREADS = 'extends = "gloo"\nlauncher = "threads"\noptions.start = "%s:start"'


def test_doctor_shows_the_traceback_of_an_import_or_a_launcher(collcheck):
    files = {
        "on_import.py": f"{RAISES}load()",
        "on_call.py": f"{RAISES}def start(size, serve):\n    load()",
        "probe.toml": 'communicator = "on_import:Mine"',
        "rank.toml": 'backend = "gloo"\nimports = "on_import"',
        "server.toml": THREADS % "on_import",
        "launcher.toml": THREADS % "on_call",
    }
    for name, text in files.items():
        (collcheck.folder / name).write_text(text)
    doctor = collcheck("doctor", *(name for name in files if name.endswith(".toml")))
    assert doctor.status == 2
    assert doctor.stdout.count("line 2, in load\n        raise OSError('no runtime')") == 4
    assert "importlib" not in doctor.stdout


@needs_stand_in
def test_doctor_shows_devices_versions_and_the_caveat(collcheck):
    doctor = collcheck("doctor", "hccl", env=npu_host(collcheck.folder, STAND_IN_DEVICES="5"))
    title, devices, versions = doctor.stdout.splitlines()
    assert doctor.status == 0
    assert title.startswith("hccl: ready")
    assert "not yet run on hardware" in title
    assert devices.split() == ["devices", "5"]
    assert "cann 8.0-stand-in" in versions


def test_the_quick_reading_of_device_files_agrees_with_the_loader():
    read = {name: _device_files_in(path) for name, path in builtin_targets().items()}
    assert read == {name: load_target(name).device_files for name in read}
    assert read["hccl"]


CHOOSE = """
import sys
from collcheck.engine.options import read_settings
settings = read_settings({})
print(settings.ranks, settings.target_choice, "torch" in sys.modules)
"""


@needs_stand_in
@pytest.mark.skipif(any(_with_hardware()), reason="this host has a real accelerator")
@pytest.mark.parametrize(
    ("file", "devices", "expected"),
    [
        ("mydev0", "6", "{'mine': [1, 2, 3, 4, 6]} the default, since"),
        ("mydev0", "0", "mydev0 is present, but mine is unavailable: torch"),
        ("other", "6", "{'gloo': [1, 2, 3, 4]} the default: no accelerator"),
    ],
)
def test_the_default_is_the_accelerator_that_is_present(tmp_path, file, devices, expected):
    (tmp_path / file).touch()
    mine = f'extends = "hccl"\ndevice_files = "{tmp_path}/mydev*"'
    site = install(tmp_path, "[collcheck.targets]\nmine = vendor\n", {"vendor/mine.toml": mine})
    env = os.environ | npu_host(tmp_path, STAND_IN_DEVICES=devices)
    env["PYTHONPATH"] += os.pathsep + site
    printed = subprocess.check_output([sys.executable, "-c", CHOOSE], env=env, text=True)
    assert expected in printed
    assert printed.endswith("False\n")


@pytest.mark.parametrize(
    ("leases", "devices", "tier", "sizes"),
    [
        ("per_rank", 1, "standard", [1]),
        ("per_rank", 3, "standard", [1, 2, 3]),
        ("per_rank", 8, "full", [1, 2, 3, 4, 8]),
        ("per_rank", 2, "smoke", [2]),
        ("per_rank", 8, "smoke", [3, 8]),
        ("shared", 1, "standard", [1, 2, 3, 4]),
    ],
)
def test_default_sizes_fit_the_devices(leases, devices, tier, sizes):
    target = Target(name="t", backend="t", leases=leases, devices=devices)
    assert _default_sizes(target, TIERS[tier]) == sizes
