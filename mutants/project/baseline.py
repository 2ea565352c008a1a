"""The baseline: a committed list of the gaps that a project knows of, so that only new ones fail."""

import json
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

from kernelbite.core.errors import InputError
from kernelbite.core.files import write_whole
from kernelbite.mutants.model.report import Report
from kernelbite.mutants.model.verdict import MISSED, OUT_OF_TIME, Outcome, Verdict
from kernelbite.mutants.project._stored import VERSION, read_tables

_TABLES = {"missed": ("id", "file", "description"), "toothless": ("test",)}


@dataclass(frozen=True)
class Baseline:
    missed: dict[str, dict[str, str]]
    """Entries by mutant id."""
    toothless: frozenset[str]

    @classmethod
    def read(cls, path: Path) -> "Baseline":
        tables = read_tables(path, _TABLES)
        toothless = frozenset(entry["test"] for entry in tables["toothless"])
        return cls({entry["id"]: entry for entry in tables["missed"]}, toothless)

    def renamed(self, ids: Mapping[str, str]) -> "Baseline":
        """`ids` has the present id for each former one."""
        missed = {ids.get(id, id): {**entry, "id": ids.get(id, id)} for id, entry in self.missed.items()}
        return Baseline(missed, self.toothless)

    def apply(self, report: Report) -> None:
        report.has_baseline = True
        for outcome in report.outcomes:
            outcome.known = outcome.mutant.id in self.missed and _is_gap(outcome)
        for proof in report.proofs:
            proof.known = (proof.toothless or proof.unproven) and proof.test in self.toothless
        listed = [outcome for outcome in report.scored if outcome.mutant.id in self.missed]
        if closed := sum(not outcome.known and outcome.reason != OUT_OF_TIME for outcome in listed):
            report.notes.append(f"{closed:,} of the baseline's gaps have closed; --update-baseline keeps them closed")

    def updated(self, report: Report, existing: Collection[str] | None, *, tests_judged: bool) -> "Baseline":
        """What the run did not judge stays as it was. `existing` is every mutant's id, if the run saw them all."""
        judged = [outcome for outcome in report.scored if outcome.reason != OUT_OF_TIME]
        ids = {outcome.mutant.id for outcome in judged}
        missed = {id: e for id, e in self.missed.items() if id not in ids and (existing is None or id in existing)}
        for mutant in (outcome.mutant for outcome in judged if _is_gap(outcome)):
            inside = f" in {mutant.function}" if mutant.function else ""
            description = f"{mutant.operator}{inside}: {mutant.description}"
            missed[mutant.id] = {"id": mutant.id, "file": mutant.place.file, "description": description}
        judged_tests = {proof.test for proof in report.proofs if tests_judged and not proof.unproven}
        kept = self.toothless - judged_tests
        return Baseline(missed, kept | {proof.test for proof in report.proofs if proof.toothless})

    def write(self, path: Path) -> None:
        """In a fixed order and without line numbers, so that its diffs show only what changed."""
        entries = [("missed", entry) for entry in sorted(self.missed.values(), key=lambda e: (e["file"], e["id"]))]
        entries += [("toothless", {"test": test}) for test in sorted(self.toothless)]
        blocks = [f"# Known gaps in the tests, written by `kernelbite gate --update-baseline`.\nversion = {VERSION}\n"]
        for table, entry in entries:
            lines = (f"{key} = {json.dumps(value, ensure_ascii=False)}\n" for key, value in entry.items())
            blocks.append(f"[[{table}]]\n{''.join(lines)}")
        try:
            write_whole(path, "\n".join(blocks).encode(errors="backslashreplace"))
        except OSError as error:
            raise InputError(f"cannot write the baseline to {path}: {error.strerror}") from None


def _is_gap(outcome: Outcome) -> bool:
    return outcome.verdict in MISSED or (outcome.verdict is Verdict.NOT_RUN and outcome.reason != OUT_OF_TIME)
