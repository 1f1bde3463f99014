"""The exceptions. Each carries the message that the command would print."""


class SpikeletError(Exception):
    """The base of them all."""


class ModelError(SpikeletError, ValueError):
    """The model asks for something that has no meaning or cannot be run. `key` is the dotted path of the place."""

    def __init__(self, message: str, key: str = "") -> None:
        super().__init__(message)
        self.key = key


class DataError(SpikeletError, ValueError):
    """A file or an array holds something that it must not."""


class FileError(SpikeletError, OSError):
    """A file could not be read or written."""


class DeviceError(SpikeletError, RuntimeError):
    """There is no such GPU, or it failed."""


class UsageError(SpikeletError, ValueError):
    """A call or an option does not fit the simulation."""


class DivergedError(SpikeletError, ArithmeticError):
    """A state variable grew without bound."""


class DiagnosisWarning(UserWarning):
    """A run finished, but something looks wrong. The model's `expect` lists what it shows on purpose."""
