"""Registers the backend "tiny" with torch."""

import importlib

import torch.distributed as dist

native = importlib.import_module("tiny_native")  # after torch, whose libraries it needs
dist.Backend.register_backend("tiny", native.create, devices=["cpu"])
