"""Deciding what the columns of a table mean.

A reader in `tables/formats/` gives a `Table`. The modules `target` and `features` decide what its
columns mean, `matrix` builds `x`, and `loading` runs these steps and records the decisions in a
`Schema`. `encoding` applies a schema to new rows.

Throughout, a "gap" is a missing value, and a column's "levels" are its distinct cells of text.
"""
