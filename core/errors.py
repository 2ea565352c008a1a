"""The errors that kernelbite raises on purpose. The command line prints them without a traceback."""

__all__ = ["CompileError", "DeviceError", "InputError", "KernelbiteError"]


class KernelbiteError(Exception):
    """Base of all our errors. Raised as it is, it means that nothing could be judged."""

    exit_status = 3


class InputError(KernelbiteError, ValueError):
    """An argument, option or file that cannot be used."""

    exit_status = 2


class CompileError(KernelbiteError):
    """A kernel that the device's compiler rejects."""

    exit_status = 2


class DeviceError(KernelbiteError):
    """A device that is missing or cannot do what was asked."""
