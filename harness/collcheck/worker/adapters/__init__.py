"""The adapters of the built-in targets. Each imports its vendor's package."""
