"""The facts that say how, where and with what a run was made."""

import datetime
import os
import platform
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version

import msgspec

from collcheck.common.withholding import WITHHELD, Secrets, steering_variables
from collcheck.results.settings import Settings
from collcheck.results.texts import secrets_of

_LIBRARIES = ("torch", "numpy", "ml_dtypes", "hypothesis", "pytest")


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


def variables(settings: Settings) -> dict[str, str]:
    """Those of the shell that steer a well-known backend, or one of the run's targets."""
    own = _own_variables(settings)
    found = dict(sorted((steering_variables() | own).items()))
    return Secrets(own).withhold_values(secrets_of(settings).withhold_values(found))


def _own_variables(settings: Settings) -> dict[str, str]:
    prefixes = tuple(prefix for target in settings.targets for prefix in target.prefixes)
    # Bytes that are not UTF-8 would stop the JSON encoder.
    return {
        name.decode(errors="replace"): value.decode(errors="replace")
        for name, value in os.environb.items()
        if os.fsdecode(name).upper().startswith(prefixes)
    }


def storable(settings: Settings) -> Settings:
    """A target's file may set variables and options that are secret too."""
    secrets = secrets_of(settings)
    targets = [
        msgspec.structs.replace(
            target,
            env=secrets.withhold_values(target.env),
            options=secrets.withhold_values(target.options),
        )
        for target in settings.targets
    ]
    return msgspec.structs.replace(settings, targets=targets)


def has_secrets(stored: Settings) -> bool:
    tables = [table for target in stored.targets for table in (target.env, target.options)]
    return any(WITHHELD in value for table in tables for value in table.values())
