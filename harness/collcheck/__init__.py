"""A conformance suite for collective communication in PyTorch."""

__version__ = "0.1.0"
