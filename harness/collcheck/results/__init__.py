"""What a run found: results, the journal that stores them, and the report."""
