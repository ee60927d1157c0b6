"""Imported by ranks that span hosts, to have torch's object collectives sign and verify."""

from typing import Any, BinaryIO

from torch.distributed import distributed_c10d

from collcheck.worker import signing


class _Pickler:
    def __init__(self, file: BinaryIO) -> None:
        self._file = file

    def dump(self, value: object) -> None:
        self._file.write(signing.dumps(value))

    def load(self) -> Any:
        return signing.loads(self._file.read())


for _name in ("_pickler", "_unpickler"):
    if not hasattr(distributed_c10d, _name):
        raise ImportError(f"this torch has no {_name}, so objects cannot be authenticated")
    setattr(distributed_c10d, _name, _Pickler)
