"""What a host lets a kernel meet, other than its arguments. `kernelbite stress` changes it from test to test."""

import zlib
from dataclasses import dataclass

import numpy as np

from kernelbite.devices.device import Device, Launch
from kernelbite.mutants.engine.messages import Fed


@dataclass
class Conditions:
    fill: int | None = None
    """The byte that all fresh memory holds. With None, only allocators that would hide a dropped store give zeros."""
    overlap: bool = False
    """A simulator's streams do not wait for each other around a launch, so that it can see a missing wait."""

    def finish(self, device: Device) -> None:
        if not (self.overlap and device.kind == "checker"):
            device.finish()

    def fed(self, device: Device, launch: Launch) -> list[Fed]:
        """Nothing while streams overlap, since looking would make them wait."""
        if self.overlap:
            return []
        numbers = [one for one in launch.args if isinstance(one, np.generic | bytes | int | float)]
        digest, poisoned = zlib.crc32(repr((launch.source.digest, numbers)).encode()), False
        for content in (device.download(memory).tobytes() for memory in launch.memories):
            digest = zlib.crc32(content, digest)
            poisoned = poisoned or (bool(self.fill) and bytes([self.fill or 0]) * 4 in content)
        return [Fed(digest, poisoned)]


CONDITIONS = Conditions()
