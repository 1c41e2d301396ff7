"""Tables, an application of the sweep: reading files, the default sweep, a winner and a verdict."""
