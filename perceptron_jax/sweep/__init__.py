"""A grid of runs: its axes, and its division among tiles, devices and hosts."""
