"""The workloads and contenders of `scripts/benchmark.py`."""
