"""Taking host names, addresses, user names and paths out of what a run stores."""

import getpass
import os
import re
import shutil
import socket
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import msgspec

T = TypeVar("T")
PATH = "<path>"
_IN_PATH = r"""[^\s"'`:;,()<>\[\]{}|]"""
# A slash starts a path, unless it is inside a word, a cell pattern or a web address.
_ABSOLUTE = rf"(?:file://|(?<![\w/*?}}\])>.+-])(?:~\w*|\.\.?)?)/(?=[\w.]){_IN_PATH}*"
_CODE_FILE = re.compile(r"/[\w.+-]+\.(?:py|cc?|cpp|cu|h|hpp|so(?:\.\d+)*|toml|ya?ml|log)$")
_ADDRESS = re.compile(
    r"(?<![\w.])(?!127\.)\d{1,3}(?:\.\d{1,3}){3}(?!\w|\.\d)"
    r"|(?<![\w:])(?:[\da-f]{1,4}:){7}[\da-f]{1,4}(?![\w:])"
    r"|(?<![\w:\[])[\da-f]{4}(?::[\da-f]{1,4})*::[\da-f:]*(?![\w:])"
    r"|(?<=\[)[\da-f]{4}(?::[\da-f]{1,4})*::[\da-f:]*(?=\]:|%)"
)
_NOBODY = ("", "root", "localhost")  # these identify no one, and "root" is a word of the suite
# A host may be called `reduce` or `gloo`. These fields hold the suite's words, never a host's.
_OWN_WORDS = {
    *("type", "id", "suite", "target", "name", "backend", "device", "launcher", "tier", "select"),
    *("collective", "dtype", "op", "layout", "case", "outcome", "rule", "status", "behaviours"),
    *("collectives", "dtypes", "ops", "layouts", "sides", "forms", "cells", "libraries", "torch"),
    *("collcheck", "inherit", "cause_kind", "recurrence"),
}


class Redactor:
    def __init__(self, paths: Iterable[str] = ()) -> None:
        """`paths` are found even if they are relative or have spaces in them."""
        known = {os.getcwd(), os.path.expanduser("~"), sys.prefix, *paths}
        literal = sorted((p.rstrip("/") for p in known if "/" in p.rstrip("/")), key=len)
        starts = [rf"(?<![\w/]){re.escape(path)}{_IN_PATH}*" for path in reversed(literal)]
        self._paths = re.compile("|".join([*starts, _ABSOLUTE]))
        self._aliases: dict[str, str] = {}
        self._names = re.compile("(?!)")
        self._hosts = 0
        with suppress(KeyError, OSError):
            self._learn("<user>", getpass.getuser())
        self._learn("<user>", os.environ.get("SUDO_USER", ""))
        self.learn_host(socket.gethostname())

    def learn_host(self, name: str) -> None:
        """Hosts keep apart, as host-1, host-2 and so on."""
        if name.casefold() not in self._aliases:
            self._hosts += 1
            is_address = _ADDRESS.fullmatch(name)
            self._learn(f"host-{self._hosts}", name, "" if is_address else name.partition(".")[0])

    def text(self, text: str, addresses: bool = True) -> str:
        text = self._paths.sub(_without_folders, text)
        text = self._names.sub(lambda found: self._aliases.get(found[1].casefold(), "<name>"), text)
        return _ADDRESS.sub("<address>", text) if addresses else text

    def of(self, value: T, addresses: bool = True) -> T:
        """A redacted copy of a struct. Among version numbers, look for no addresses."""
        return msgspec.convert(self._walk(msgspec.to_builtins(value), addresses), type(value))

    def move_logs(self, source: Path, destination: Path) -> None:
        for log in (path for path in source.rglob("*") if path.is_file()):
            copy = destination / self._names.sub("host", str(log.relative_to(source)))
            copy.parent.mkdir(parents=True, exist_ok=True)
            with (
                log.open(encoding="utf-8", errors="replace") as lines,
                copy.open("a", encoding="utf-8") as file,
            ):
                file.writelines(map(self.text, lines))
        shutil.rmtree(source, ignore_errors=True)

    def _learn(self, alias: str, *names: str) -> None:
        self._aliases |= {n.casefold(): alias for n in names if n.casefold() not in _NOBODY}
        if listed := "|".join(map(re.escape, sorted(self._aliases, key=len, reverse=True))):
            domain = r"(?:\.(?!(?:py|toml|log)\b)[a-z][a-z\d-]*)*"
            self._names = re.compile(rf"(?<![^\W_])({listed}){domain}(?![^\W_])", re.IGNORECASE)

    def _walk(self, value: Any, addresses: bool) -> Any:
        if isinstance(value, dict):
            return {k: v if k in _OWN_WORDS else self._walk(v, addresses) for k, v in value.items()}
        if isinstance(value, list | tuple):
            return [self._walk(each, addresses) for each in value]
        return self.text(value, addresses) if isinstance(value, str) else value


def _without_folders(found: re.Match[str]) -> str:
    """A traceback is of little use without the names of its files."""
    name = _CODE_FILE.search(found[0])
    return PATH + (name[0] if name else "")
