"""The ways in which things go wrong."""


class UnusableError(Exception):
    """The machine or the bundle lacks something that every check needs."""


class FailedError(Exception):
    """One run failed, or gave a wrong result. Others may still pass."""


class OutOfTimeError(FailedError):
    """A run was ended at its time limit, or had no time left to start."""
