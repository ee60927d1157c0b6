"""Imported by ranks that span hosts, where backends carry bytes without authenticating them.

torch's object collectives unpickle whatever the backend delivers. From here on they sign what they
send with the world's key, and unpickle nothing else.
"""

import hmac
import os
import pickle
from typing import Any, BinaryIO

from torch.distributed import distributed_c10d

_KEY = bytes.fromhex(os.environ["COLLCHECK_OBJECT_KEY"])
_TAG = 32


class _Signer:
    def __init__(self, file: BinaryIO) -> None:
        self._file = file

    def dump(self, value: object) -> None:
        pickled = pickle.dumps(value)
        self._file.write(pickled + hmac.digest(_KEY, pickled, "sha256"))


class _Verifier:
    def __init__(self, file: BinaryIO) -> None:
        self._file = file

    def load(self) -> Any:
        signed = self._file.read()
        pickled, tag = signed[:-_TAG], signed[-_TAG:]
        if not hmac.compare_digest(tag, hmac.digest(_KEY, pickled, "sha256")):
            raise pickle.UnpicklingError("the bytes that arrived are not those that a rank sent")
        return pickle.loads(pickled)


for _name, _replacement in (("_pickler", _Signer), ("_unpickler", _Verifier)):
    if not hasattr(distributed_c10d, _name):
        raise ImportError(f"this torch has no {_name}, so objects cannot be authenticated")
    setattr(distributed_c10d, _name, _replacement)
