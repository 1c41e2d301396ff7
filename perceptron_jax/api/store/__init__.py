"""The results folder: its files, who may replace them, and opening every released format."""
