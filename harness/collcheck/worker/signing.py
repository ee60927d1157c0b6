"""Pickles that travel through the backend, which does not authenticate what it carries.

In a world that spans hosts they are signed with that world's key. On one host they are plain.
"""

import hmac
import os
import pickle
from typing import Any

KEY = "COLLCHECK_OBJECT_KEY"
_TAG = 32


def dumps(value: object) -> bytes:
    pickled = pickle.dumps(value)
    return pickled + _tag(pickled) if KEY in os.environ else pickled


def loads(received: bytes) -> Any:
    if KEY in os.environ and not hmac.compare_digest(received[-_TAG:], _tag(received[:-_TAG])):
        raise pickle.UnpicklingError("the bytes that arrived are not those that a rank sent")
    return pickle.loads(received)  # which stops before the tag


def _tag(pickled: bytes) -> bytes:
    return hmac.digest(bytes.fromhex(os.environ[KEY]), pickled, "sha256")
