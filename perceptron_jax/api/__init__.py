"""The front door: `run_sweep`, `Runs` and the results folder, which join the parts below them."""
