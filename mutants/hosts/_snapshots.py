"""A launch's buffers before and after it, for doing it again in another way."""

from collections.abc import Callable, Iterator

from kernelbite.devices.device import Device, Launch, Memory
from kernelbite.mutants.hosts._contents import Contents, largest_change, same_bytes
from kernelbite.mutants.languages.program import Program


class Snapshots:
    """Buffers may be large, so one that the launch leaves alone is held once, and they are compared one by one."""

    def __init__(self, device: Device, launch: Launch, run: Callable[[], object]) -> None:
        self._device, self._launch = device, launch
        self.before = {memory: device.download(memory) for memory in launch.memories}
        run()
        self.after = dict(self.before)
        for memory, before in self.before.items():
            if not same_bytes(now := device.download(memory), before):
                self.after[memory] = now

    def has_changed(self, memory: Memory) -> bool:
        return self.after[memory] is not self.before[memory]

    def restore(self, contents: Contents) -> None:
        for memory, content in contents.items():
            self._device.restore(memory, content)

    def beside_now(self) -> Iterator[tuple[Contents, Contents]]:
        """Each buffer as the launch left it, and as it is now."""
        for memory, after in self.after.items():
            yield {memory: after}, {memory: self._device.download(memory)}

    def largest_change(self, program: Program) -> float:
        return max((largest_change(program, self._launch, *pair) for pair in self.beside_now()), default=0.0)
