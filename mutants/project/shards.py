"""Joining the reports of a run's shards into the report of the whole."""

import dataclasses
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import TypeVar

from kernelbite.core.errors import InputError
from kernelbite.mutants.model.report import Report
from kernelbite.mutants.model.stress import Tolerance
from kernelbite.mutants.model.verdict import Bite, Proof

Item = TypeVar("Item")


def merge(shards: Sequence[tuple[str, Report]]) -> Report:
    """Each report comes with the name by which an error calls it."""
    parts = _in_order(shards)
    proofs: dict[str, list[Proof]] = defaultdict(list)
    for proof in (proof for part in parts for proof in part.proofs):
        proofs[proof.test].append(proof)
    outcomes = [outcome for part in parts for outcome in part.outcomes]
    first = parts[0]
    return Report(
        ", ".join(_once(part.device for part in parts)),
        sorted(outcomes, key=lambda outcome: (outcome.mutant.place, outcome.mutant.id)),
        [_proof(each) for each in proofs.values()],
        {name: text for part in parts for name, text in part.files.items()},
        unmutated=_once(site for part in parts for site in part.unmutated),
        problems=_once(problem for part in parts for problem in part.problems),
        notes=_once(note for part in parts for note in part.notes),
        min_score=first.min_score,
        matrix=first.matrix,
        gate=first.gate,
        seconds=sum(part.seconds for part in parts),
        audit=first.audit,
        has_baseline=first.has_baseline,
        since=first.since,
        tolerances=_tolerances(one for part in parts for one in part.tolerances),
    )


def _in_order(shards: Sequence[tuple[str, Report]]) -> list[Report]:
    found: dict[int, tuple[str, Report]] = {}
    first_name, first = shards[0]
    for name, report in shards:
        if report.shard is None or first.shard is None:
            raise InputError(f"{name} is the report of a whole run; merge takes those of --shard K/N")
        if report.shard.count != first.shard.count:
            raise InputError(f"{first_name} is one of {first.shard.count} shards, and {name} of {report.shard.count}")
        if report.shard.run != first.shard.run:
            raise InputError(
                f"{first_name} and {name} are of different runs: their kernels, test modules or options differ"
            )
        if report.shard.number in found:
            raise InputError(f"shard {report.shard} is given twice: as {found[report.shard.number][0]} and as {name}")
        found[report.shard.number] = name, report
    assert first.shard is not None
    if missing := [f"{k}/{first.shard.count}" for k in range(1, first.shard.count + 1) if k not in found]:
        raise InputError(f"{'shards' if missing[1:] else 'shard'} {', '.join(missing)} must be given too")
    return [found[number][1] for number in sorted(found)]


def _proof(parts: Sequence[Proof]) -> Proof:
    bites: Mapping[tuple[str, str | None], list[Bite]] = defaultdict(list)
    for bite in (bite for part in parts for bite in part.bites):
        bites[bite.operator, bite.kernel].append(bite)
    errors = [part.smallest_error for part in parts if part.smallest_error is not None]
    return Proof(
        parts[0].test,
        parts[0].cases,
        tuple(_bite(each) for each in bites.values()),
        all(part.toothless for part in parts),
        min(filter(None, errors), default=0) if errors else None,
        all(part.known for part in parts),
        any(part.unproven for part in parts) and all(part.unproven or part.toothless for part in parts),
    )


def _bite(parts: Sequence[Bite]) -> Bite:
    caught, missed, not_run = (
        tuple(mutant for part in parts for mutant in getattr(part, fate)) for fate in ("caught", "missed", "not_run")
    )
    return Bite(parts[0].operator, parts[0].kernel, caught, missed, not_run)


def _tolerances(parts: Iterable[Tolerance]) -> list[Tolerance]:
    """Every shard has seen the same comparisons, and has tried survivors of its own on them."""
    joined: dict[object, Tolerance] = {}
    for one in parts:
        first = joined.setdefault(key := (one.place, one.dtype, one.rtol, one.atol), one)
        joined[key] = dataclasses.replace(first, catches=tuple(sorted({*first.catches, *one.catches})))
    return list(joined.values())


def _once(items: Iterable[Item]) -> list[Item]:
    return list(dict.fromkeys(items))
