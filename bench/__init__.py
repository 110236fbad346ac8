"""Benchmarks. `make bench` runs them all and rewrites results.md and results.png."""
