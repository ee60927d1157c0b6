"""Turning a report into something to read."""
