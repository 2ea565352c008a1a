"""`cuda-sim`."""

from kernelbite.devices.device import Device
from kernelbite.devices.family import CheckerFamily
from kernelbite.devices.source import Language, Source


class _Simulator(CheckerFamily):
    language = "cuda"
    work_limit = 200_000_000

    def open(self, index: int) -> Device:
        from kernelbite.devices.virtual.device import simulator

        return simulator()

    def runs(self, language: Language) -> bool:
        return language in (self.language, "triton", "nvcc")

    def checker(self, source: Source) -> tuple[Device, Source]:
        if source.language == "triton":
            from kernelbite.devices.triton.device import checker_for

            return checker_for(source), source
        if source.language == "nvcc":
            from kernelbite.devices.compiled.device import checker

            return checker(), source
        from kernelbite.devices.virtual.checks import ALL_CHECKS
        from kernelbite.devices.virtual.device import simulator

        device = simulator(like_cupy=not source.portable, checks=ALL_CHECKS)
        return device, source.in_language(self.language, device.strict_options)


SIMULATOR = _Simulator()
