"""The results folder: its format and its report."""
