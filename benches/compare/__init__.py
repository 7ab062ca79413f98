"""Benchmarks of pixels-delta beside other Delta engines. `scripts/benchmark` runs them."""
