"""What the clean run alone says of a test suite."""

from collections import Counter, defaultdict
from collections.abc import Collection, Container, Sequence

from kernelbite.core.words import count, some
from kernelbite.mutants.engine.clean_run import CleanRun, Target
from kernelbite.mutants.engine.gaps import KINDS, WORTH_A_LINE, Gaps, Weighed
from kernelbite.mutants.model.given import Lack
from kernelbite.mutants.model.names import short_names

_GAPS_SHOWN = 6
_KERNELS_IN_A_LINE = 3
_CONSTANTS_FIRST, _CONSTANTS_SHOWN = 3, 8
_USUAL = 0.25
"""An input that is constant in fewer of its tests than this is likely to be so on purpose."""


def audit(clean: CleanRun, targets: Sequence[Target], named: Collection[str], jobs: int, schemata: bool) -> list[str]:
    """Lines for the reader, before any of `targets` is tried. The inputs that the tests lack come first.

    If kernels are `named`, the inputs of the others are left out.
    """
    functions: dict[str, list[str]] = defaultdict(list)
    for test in clean.runs:
        functions[clean.tests[test].function].append(test)
    names = short_names(functions)
    built = {kernel for program in clean.programs.values() for kernel in program.parameters}
    harnessed = {digest for digest, program in clean.programs.items() if program.has_harness}
    by_test = ({k for d, k in run.usage.probes if k in built or d not in harnessed} for run in clean.runs.values())
    launched = Counter(kernel for kernels in by_test for kernel in kernels)
    wanted = Counter({kernel: tests for kernel, tests in launched.items() if kernel in named}) or launched
    lines = _lacking(clean, wanted, {names[function]: tests for function, tests in functions.items()})
    seen = f"{count(len(launched), 'kernel')} seen in {count(len(clean.programs), 'program')}"
    lines.append(f"{seen}: {some(launched, 12)}")
    if unused := built - launched.keys():
        lines.append(f"{count(len(unused), 'kernel')} built and never launched: {some(unused, 12)}")
    if idle := [names[f] for f, tests in functions.items() if not any(clean.runs[t].usage.launches for t in tests)]:
        lines.append(f"no kernel is launched by {count(len(idle), 'test')}: {some(idle, 6)}")
    if foreign := clean.observations.foreign:
        lines.append(unhooked(foreign))
    least, most = (_duration(seconds / jobs) for seconds in _seconds(clean, targets, schemata))
    estimate = f"about {least}" if least == most else f"from {least}, if all are killed at once, to {most}"
    lines.append(f"{count(len(targets), 'mutant')} to try; estimated time {estimate}")
    return lines


def unhooked(foreign: set[str]) -> str:
    return f"these kernels cannot be hooked, and are no part of the score: {some(foreign, 12, '; ')}"


def _lacking(clean: CleanRun, launched: Counter[str], functions: dict[str, list[str]]) -> list[str]:
    """A line for each kind of input that matters most, however many kernels lack it, and one for the other kinds."""
    gaps, by_lack = Gaps(clean), defaultdict(list)
    for kernel, _ in launched.most_common():
        for one in gaps.of(kernel, tuple(clean.runs)):
            by_lack[one.gap.lack].append(one)
    kinds = sorted(
        (sorted(found, key=lambda one: -one.weight) for found in by_lack.values()),
        key=lambda found: (-found[0].weight, found[0].gap.lack.value),
    )
    telling = [[one for one in found if one.weight >= WORTH_A_LINE] for found in kinds]
    lines = [_line(found[0].gap.lack, found) for found in telling if found][:_GAPS_SHOWN]
    if others := [KINDS[found[0].gap.lack].heading for found in kinds[len(lines) :]]:
        lines.append(f"less telling, of some input: {'; '.join(others)}")
    zeros = {(one.kernel, *one.gap.parameters) for one in by_lack.get(Lack.OTHER_THAN_0, ())}
    constants = _constant_inputs(clean, launched, functions, zeros)
    first = [line for share, line in constants[:_CONSTANTS_FIRST] if share >= _USUAL]
    later = [line for _, line in constants[len(first) : _CONSTANTS_SHOWN]]
    more = [f"constant input: {len(constants) - _CONSTANTS_SHOWN:,} more"] if constants[_CONSTANTS_SHOWN:] else []
    return [*first, *lines, *later, *more]


def _line(lack: Lack, found: list[Weighed]) -> str:
    by_kernel = defaultdict(list)
    for one in found:
        by_kernel[one.kernel].append(one)
    parts = [_in_kernel(each, in_full=not number) for number, each in enumerate(by_kernel.values())]
    more = f"; and in {count(len(parts) - _KERNELS_IN_A_LINE, 'more kernel')}" if parts[_KERNELS_IN_A_LINE:] else ""
    return f"{KINDS[lack].heading}: {'; '.join(parts[:_KERNELS_IN_A_LINE])}{more}"


def _in_kernel(found: list[Weighed], *, in_full: bool) -> str:
    def described(one: Weighed) -> str:
        names, name = " and ".join(one.gap.parameters), next(iter(one.gap.parameters), "")
        is_said = one.gap.lack in (Lack.OTHER_THAN_0, Lack.OTHER_THAN_1) or name not in one.given.ranges
        return names if is_said or not in_full else f"{names} ({one.given.values_of(name)})"

    first = found[0]
    names = ", ".join(map(described, found[:3])) + (f" and {len(found) - 3:,} more" if found[3:] else "")
    return f"{names}{' of ' if names else ''}{first.kernel}" + (f", which {first.why}" if in_full and first.why else "")


def _constant_inputs(
    clean: CleanRun, kernels: Container[str], functions: dict[str, list[str]], said: Container[tuple[str, ...]]
) -> list[tuple[float, str]]:
    """Inputs that are constant in every launch of a test function, by the share of their tests in which that is so."""
    having = Counter(key for run in clean.runs.values() for key in run.usage.inputs)
    constant: dict[tuple[str, str, str], Counter[str]] = defaultdict(Counter)
    for function, tests in functions.items():
        values: dict[tuple[str, str], list[set[str | None]]] = defaultdict(list)
        for test in tests:
            for key, seen in clean.runs[test].usage.inputs.items():
                values[key].append(seen)
        for key, each in values.items():
            if None not in (seen := set().union(*each)) and key[0] in kernels and key not in said:
                constant[*key, some(map(str, seen), 3, " or ")][function] = len(each)
    shares: dict[tuple[str, str, str], dict[str, float]] = defaultdict(dict)
    for (kernel, parameter, value), cases in constant.items():
        shares[parameter, value, some(cases, 3)][kernel] = cases.total() / having[kernel, parameter]
    lines = [
        (max(each.values()), f"constant input: {parameter} of {some(each, 3)} is {value} in {tests}")
        for (parameter, value, tests), each in shares.items()
    ]
    return sorted(lines, key=lambda pair: (-pair[0], pair[1]))


def _seconds(clean: CleanRun, targets: Sequence[Target], schemata: bool) -> tuple[float, float]:
    """A killed mutant meets one test twice. A survivor meets all of its tests twice, and is compiled for comparing."""
    observations = clean.observations
    least = most = 0.0
    for target in targets:
        tests = [clean.runs[test].seconds for test in target.tests]
        compiles = [observations.compile_seconds.get(digest, 0.0) for digest in target.programs]
        singly = [
            seconds
            for digest, seconds in zip(target.programs, compiles, strict=True)
            if not schemata
            or digest in observations.singly
            or not clean.programs[digest].sites[target.mutant.id].number
        ]
        least += 2 * min(tests, default=0.0) + (min(singly, default=0.0) if tests else 0.0)
        most += 2 * sum(tests) + sum(singly) + min(compiles, default=0.0)
    return least, most


def _duration(seconds: float) -> str:
    return f"{max(seconds, 1):.0f} s" if seconds < 100 else f"{seconds / 60:,.0f} min"
