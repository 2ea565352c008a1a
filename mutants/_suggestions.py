"""Pointing out the ready-made suite for a kernel whose tests miss mutants."""

from collections.abc import Sequence

import numpy as np

from kernelbite.conformance.compare.narrow import dtype_named
from kernelbite.mutants.engine.clean_run import CleanRun
from kernelbite.mutants.engine.messages import Sample
from kernelbite.mutants.model.verdict import MISSED, Outcome


def suggestions(clean: CleanRun, outcomes: Sequence[Outcome]) -> list[str]:
    """Notes for the report. Our own kernels have their references already."""
    weak = {kernel for one in outcomes if one.verdict in MISSED and not one.known for kernel in one.kernels}
    weak -= {kernel for one in clean.programs.values() if one.source.portable for kernel in one.parameters}
    notes: dict[str, str] = {}
    for (kernel, _), sample in sorted(clean.observations.samples.items()):
        if kernel in weak and kernel not in notes and (name := _spec_of(sample)):
            notes[kernel] = (
                f"the inputs and outputs of {kernel} match specs.{name}, a ready-made suite with hard cases: "
                f"`kernelbite init --spec {name}` starts its test"
            )
    return list(notes.values())


def _spec_of(sample: Sample) -> str:
    from kernelbite.conformance import specs
    from kernelbite.conformance.specs.recognition import Buffer, Call, recognised

    inputs, outputs = (
        [Buffer(np.frombuffer(start, dtype_named(dtype)), size) for dtype, start, size in side]
        for side in (sample.inputs, sample.outputs)
    )
    return recognised([getattr(specs, name).spec for name in specs.__all__], Call(inputs, outputs, sample.scalars))
