"""Drawing from saved results."""
