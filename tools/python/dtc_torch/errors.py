class Error(Exception):
    """The input cannot be used. The message names the cause and the way out."""


class GradientError(Error):
    """The archive would train or evaluate differently from the module.

    `names` are the parameters and buffers affected.
    """

    def __init__(self, message: str, names: list[str]) -> None:
        super().__init__(message)
        self.names = names
