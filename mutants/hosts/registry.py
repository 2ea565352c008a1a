"""The hosts that there are."""

import functools

from kernelbite.core.errors import KernelbiteError
from kernelbite.core.registry import Registry
from kernelbite.mutants.hosts.host import Host

HOSTS = Registry[Host](
    "host",
    {
        "kernelbite": "kernelbite.mutants.hosts._own:HOST",
        "pyopencl": "kernelbite.mutants.hosts.pyopencl.host:HOST",
        "cupy": "kernelbite.mutants.hosts.cupy.host:HOST",
        "triton": "kernelbite.mutants.hosts.triton.host:HOST",
        "nvcc": "kernelbite.mutants.hosts.nvcc.host:HOST",
    },
)


@functools.cache
def all_hosts() -> tuple[Host, ...]:
    for name in HOSTS.names:
        if not isinstance(HOSTS[name], Host):
            raise KernelbiteError(f"the entry point of the host {name!r} must name an instance of Host")
    return tuple(HOSTS[name] for name in HOSTS.names)


def tidy_hosts() -> None:
    for host in all_hosts():
        host.tidy()


def ways_to_launch() -> str:
    """All that a test can launch a kernel through, in words."""
    *others, last = (way for host in all_hosts() for way in host.advice)
    return f"{', '.join(others)} or {last}"
