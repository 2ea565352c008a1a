"""What a host lets a kernel meet, other than its arguments. `kernelbite stress` changes it from test to test."""

from dataclasses import dataclass

from kernelbite.devices.device import Device, Launch


@dataclass
class Conditions:
    fill: int | None = None
    """The byte that all fresh memory holds. With None, only allocators that would hide a dropped store give zeros."""
    overlap: bool = False
    """A simulator's streams do not wait for each other around a launch, so that it can see a missing wait."""

    def finish(self, device: Device) -> None:
        if not (self.overlap and device.kind == "checker"):
            device.finish()

    def meets_poison(self, device: Device, launch: Launch) -> bool:
        """A word of one of its buffers still holds the fill."""
        return bool(self.fill) and any(
            bytes([self.fill or 0]) * 4 in device.download(memory).tobytes() for memory in launch.memories
        )


CONDITIONS = Conditions()
