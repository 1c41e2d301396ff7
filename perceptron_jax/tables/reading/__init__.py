"""Deciding what the columns of a table mean.

A reader in `formats` gives a `Table`. `target` and `features` decide what its columns mean and
record that in a `Schema`, and `matrix` builds `x`. `encoding` replays a schema on new rows.
"""
