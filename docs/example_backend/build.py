"""Compiles tiny.cpp into tiny_native.so, in this folder. It needs g++ and ninja."""

import shutil
import tempfile
from pathlib import Path

from torch.utils.cpp_extension import load

folder = Path(__file__).parent
with tempfile.TemporaryDirectory() as build:
    module = load("tiny_native", [str(folder / "tiny.cpp")], build_directory=build)
    shutil.copy(module.__file__, folder)
