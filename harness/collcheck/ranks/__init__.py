"""Starting ranks, talking to them, and noticing when they hang or die."""
