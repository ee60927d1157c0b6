"""The vocabulary: rules, dtypes, ops, collectives, cases, cells and tiers. Plain data."""
