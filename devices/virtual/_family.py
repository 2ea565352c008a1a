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
        from kernelbite.devices.virtual._compiler import find_compiler
        from kernelbite.devices.virtual.device import screening

        device = screening(find_compiler(), like_cupy=not source.portable)
        return device, source.in_language(self.language, device.strict_options)


SIMULATOR = _Simulator()
