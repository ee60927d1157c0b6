"""The facts that say how, where and with what a run was made."""

import datetime
import fnmatch
import os
import platform
import re
from collections.abc import Mapping
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version

import msgspec

from collcheck.results.settings import Settings

_LIBRARIES = ("torch", "numpy", "ml_dtypes", "hypothesis", "pytest")
# Only variables that steer a backend are stored: the rest of an environment is private.
_ALLOWED = (
    *("NCCL_*", "TORCH_NCCL_*", "RCCL_*", "GLOO_*", "TORCH_GLOO_*", "TORCH_DIST*"),
    *("HCCL_*", "TORCH_HCCL_*", "TORCH_NPU_*", "INF_NAN_MODE_ENABLE", "TASK_QUEUE_ENABLE"),
    *("CCL_*", "ZE_AFFINITY_MASK", "PT_HPU_*", "UCX_*", "FI_PROVIDER", "OMPI_MCA_*"),
    *("XLA_*", "PJRT_DEVICE", "CPU_NUM_DEVICES", "*_VISIBLE_DEVICES", "CUDA_LAUNCH_BLOCKING"),
)
_SECRET = re.compile("TOKEN|SECRET|PASSW|CREDENTIAL|AUTH|KEY|LICEN[CS]E", re.IGNORECASE)
_WITHHELD = "<withheld>"


def now() -> str:
    return datetime.datetime.now(datetime.timezone.utc).isoformat(timespec="seconds")


def system() -> str:
    return f"{platform.system()} {platform.release()} {platform.machine()}"


def libraries() -> dict[str, str]:
    found = {}
    for name in _LIBRARIES:
        with suppress(PackageNotFoundError):
            found[name] = version(name)
    return found


def variables() -> dict[str, str]:
    names = [n for n in sorted(os.environ) if any(fnmatch.fnmatchcase(n, g) for g in _ALLOWED)]
    # Bytes that are not UTF-8 would stop the JSON encoder.
    return without_secrets({n: os.fsencode(os.environ[n]).decode(errors="replace") for n in names})


def without_secrets(values: Mapping[str, str]) -> dict[str, str]:
    return {name: _WITHHELD if _SECRET.search(name) else value for name, value in values.items()}


def storable(settings: Settings) -> Settings:
    """A target's file may set variables and options that are secret too."""
    targets = [
        msgspec.structs.replace(t, env=without_secrets(t.env), options=without_secrets(t.options))
        for t in settings.targets
    ]
    return msgspec.structs.replace(settings, targets=targets)


def has_secrets(settings: Settings) -> bool:
    return any(_SECRET.search(name) for t in settings.targets for name in (*t.env, *t.options))
