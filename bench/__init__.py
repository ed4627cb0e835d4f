"""Measures the extension beside its peers. docs/performance.md has the method."""
