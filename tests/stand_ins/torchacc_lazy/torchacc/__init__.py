"""A stand-in for the current torchacc, on real torch_xla. It says nothing about torchacc itself."""

import os

import torch_xla

from torchacc import dist  # noqa: F401  (registers the backend)

__version__ = "0+standin"

if "MASTER_PORT" not in os.environ:
    raise RuntimeError("the launch variables must be set before torchacc is imported")


def lazy_device():
    return torch_xla.device()


def sync(wait=False):
    torch_xla.sync(wait=wait)
