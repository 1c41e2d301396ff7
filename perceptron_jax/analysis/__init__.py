"""Choosing a winner, intervals, separability and margins."""
