"""The one exception that means "your input, not our bug"."""


class UsageError(ValueError):
    """A mistake the user can put right. Its message names the cause and the remedy."""
