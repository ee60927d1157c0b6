"""Importing this registers the backend "reference", for CPU tensors on one host."""

import torch.distributed as dist

from collcheck.selftest.backend.group import NAME, ReferenceGroup

dist.Backend.register_backend(NAME, ReferenceGroup, extended_api=True, devices=["cpu"])
