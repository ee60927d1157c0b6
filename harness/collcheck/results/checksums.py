"""The checksums of a run's files, in the format of `sha256sum`."""

import hashlib
from collections.abc import Iterator
from pathlib import Path

from collcheck.results.folder import CHECKSUMS, own_files, write_whole


def seal(folder: Path) -> None:
    lines = (f"{digest}  {name}\n" for name, digest in _digests(folder).items())
    write_whole(folder / CHECKSUMS, "".join(lines).encode())


def broken_checksums(folder: Path) -> Iterator[str]:
    """A sentence for each file that is not as the run left it."""
    try:
        lines = (folder / CHECKSUMS).read_text("utf-8-sig", "replace").splitlines()
    except OSError as error:
        yield f"{CHECKSUMS}: {error.strerror}"
        return
    sealed = {line[66:]: line[:64].lower() for line in lines if line.strip()}
    found = _digests(folder)
    for name in sorted(sealed | found):
        if name not in found:
            yield f"{name} is missing"
        elif name not in sealed:
            yield f"{name} has no checksum"
        elif sealed[name] != found[name]:
            yield f"{name} has changed since the run"


def _digests(folder: Path) -> dict[str, str]:
    files = (path for path in own_files(folder) if path != folder / CHECKSUMS)
    return {path.relative_to(folder).as_posix(): _digest(path) for path in files}


def _digest(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()
