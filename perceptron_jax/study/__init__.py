"""The `sweep` command as a library: a table and a config in, a results folder out."""
