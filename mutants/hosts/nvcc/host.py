"""nvcc as a host. The project is built once, and each launch passes through the stand-in for the CUDA runtime."""

import sys

from kernelbite.mutants.hosts import foreign
from kernelbite.mutants.hosts.host import Connection, Host

ENVIRONMENT = {"KERNELBITE_NVCC_HOOK": "kernelbite.mutants.hosts.nvcc.building:switched_launches"}
"""For a build whose launches are to be mutated."""

_TORCH = "kernelbite.mutants.hosts.nvcc._torch"


class _Nvcc(Host):
    module = "kernelbite.devices.cudart.launches"
    advice = ("torch's load_inline", "a project built with --build")

    def install(self, hooks: Connection) -> None:
        from kernelbite.mutants.hosts.nvcc import _launches

        _launches.install(hooks)
        for maker in ("torch's load_inline", "torch's cpp_extension.load"):
            foreign.explain(maker, None)

    def tidy(self) -> None:
        if _TORCH in sys.modules:
            sys.modules[_TORCH].clear_free_blocks()
        elif self.module in sys.modules and "torch" in sys.modules and sys.modules[self.module].simulated():
            sys.modules["torch"].cuda.empty_cache()


HOST = _Nvcc()
