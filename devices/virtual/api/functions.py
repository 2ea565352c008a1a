"""What the host can ask of a kernel, and set for it."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from kernelbite.devices.virtual import _limits
from kernelbite.devices.virtual.api import properties as device
from kernelbite.devices.virtual.module import Kernel

_DYNAMIC_SHARED, _CARVEOUT = 8, 9

unfit_shape = _limits.unfit_launch


@dataclass
class LoadedKernel:
    kernel: Kernel
    allowed_shared: int | None = field(default=None, init=False)
    carveout: int = field(default=-1, init=False)

    @property
    def most_dynamic_shared(self) -> int:
        return device.USUAL_SHARED - self.kernel.shared_bytes if self.allowed_shared is None else self.allowed_shared

    def set(self, attribute: int, value: int) -> bool:
        """False if a GPU would reject it."""
        if attribute == _DYNAMIC_SHARED and 0 <= value <= device.MOST_SHARED - self.kernel.shared_bytes:
            self.allowed_shared = value
        elif attribute == _CARVEOUT and -1 <= value <= 100:
            self.carveout = value
        else:
            return False
        return True

    def unfit(self, grid: Sequence[int], block: Sequence[int], shared: int) -> str:
        """Why a GPU would not start it, or nothing."""
        if shared and shared > self.most_dynamic_shared:
            return f"{shared:,} bytes of dynamic shared memory, where the kernel may have {self.most_dynamic_shared:,}"
        return self.kernel.unfit(grid, block, shared)

    def resident_blocks(self, block_size: int, dynamic_shared: int) -> int:
        """On one processor."""
        threads = -(-block_size // 32) * 32
        registers = -(-max(self.kernel.registers, 1) // 8) * 8
        shared = self.kernel.shared_bytes + dynamic_shared + device.RESERVED_SHARED
        by_threads = min(device.THREADS_OF_A_PROCESSOR, device.REGISTERS_OF_A_PROCESSOR // registers) // threads
        return min(device.BLOCKS_OF_A_PROCESSOR, by_threads, device.SHARED_OF_A_PROCESSOR // shared)
