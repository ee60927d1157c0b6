"""The user's own helper, wrapper and topology, which a run can qualify along with the target."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec

from collcheck.results.settings import Settings
from collcheck.spec.words import read_text


def with_user_subjects(settings: Settings, given: Mapping[str, Any]) -> Settings:
    return msgspec.structs.replace(
        settings,
        object_gather=given.get("object_gather"),
        ddp_wrapper=given.get("ddp_wrapper"),
        topology=read_text(Path(given["topology"])) if given.get("topology") else None,
    )
