"""Reading a JSON report back."""

import json
import math
import sys
from pathlib import Path
from typing import Any

from kernelbite.core.errors import InputError
from kernelbite.mutants.model.mutant import Mutant, Place, Unmutated
from kernelbite.mutants.model.report import Report, Shard
from kernelbite.mutants.model.verdict import Bite, Outcome, Proof, Verdict
from kernelbite.mutants.reports.cures import added_from_json, tolerance_from_json
from kernelbite.mutants.reports.stryker import FORMAT_VERSION, OURS_UNLESS_TOLD, Json


def read_report(path: Path) -> Report:
    try:
        document = json.loads(path.read_bytes())
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is cut short, or is not JSON: {error}") from None
    if not isinstance(document, dict) or not isinstance(document.get("kernelbite"), dict):
        raise InputError(f"{path} is not a report of kernelbite's")
    if (version := document["kernelbite"].get("version")) != FORMAT_VERSION:
        raise InputError(f"{path} is a report of version {version!r}; this kernelbite reads version {FORMAT_VERSION}")
    try:
        return _Reader(document).report()
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise InputError(f"{path} is a damaged report: {type(error).__name__}: {error}") from None


class _Reader:
    def __init__(self, document: Json) -> None:
        self._files, self._run = document["files"], document["kernelbite"]
        self._names = {test["id"]: test["name"] for file in document["testFiles"].values() for test in file["tests"]}

    def report(self) -> Report:
        run = self._run
        mutants = [(name, mutant) for name, file in self._files.items() for mutant in file["mutants"]]
        mutants.sort(key=lambda pair: pair[1]["kernelbite"]["index"])
        if [mutant["kernelbite"]["index"] for _, mutant in mutants] != list(range(len(mutants))):
            raise ValueError("some of its mutants are missing")
        shard = run.get("shard")
        return Report(
            str(run["device"]),
            [self._outcome(*pair) for pair in mutants],
            [self._proof(proof) for proof in run["proofs"]],
            {name: str(file["source"]) for name, file in self._files.items()},
            unmutated=[Unmutated(_place(site["file"], site["location"]), site["reason"]) for site in run["unmutated"]],
            problems=list(map(str, run["problems"])),
            notes=list(map(str, run["notes"])),
            min_score=None if run["minScore"] is None else float(run["minScore"]),
            matrix=bool(run["matrix"]),
            gate=bool(run["gate"]),
            seconds=float(run["seconds"]),
            audit=list(map(str, run.get("audit", ()))),
            has_baseline=bool(run.get("ratchet")),
            since=str(run.get("since", "")),
            shard=Shard(int(shard["number"]), int(shard["count"]), shard["run"]) if shard else None,
            tolerances=list(map(tolerance_from_json, run.get("tolerances", ()))),
            added_inputs=list(map(added_from_json, run.get("addedInputs", ()))),
        )

    def _outcome(self, file: str, public: Json) -> Outcome:
        ours, place = public["kernelbite"], _place(file, public["location"])
        texts = public["replacement"], public["description"], ours["function"]
        return Outcome(
            Mutant(public["id"], public["mutatorName"], place, *texts),
            Verdict(ours["verdict"]),
            tuple(ours["kernels"]),
            ours.get("reason", public.get("statusReason", "")),
            tuple(self._names[test] for test in public["coveredBy"]),
            (*(self._names[test] for test in public.get("killedBy", ())), *self._tests(ours.get("failed", ""))),
            self._tests(ours["passed"]),
            ours["replay"],
            public.get("duration", 0),
            math.inf if ours.get("change") == sys.float_info.max else ours.get("change"),
            ours.get("known", False),
            bool(ours.get("byTests", Verdict(ours["verdict"]) not in OURS_UNLESS_TOLD)),
            bool(ours.get("launched", True)),
            scored=bool(ours.get("scored", True)),
            cure=str(ours.get("cure", "")),
            saw=tuple(map(str, ours.get("saw", ()))),
        )

    def _proof(self, proof: Json) -> Proof:
        bites = tuple(
            Bite(bite["operator"], bite["kernel"], tuple(bite["caught"]), tuple(bite["missed"]), tuple(bite["notRun"]))
            for bite in proof["bites"]
        )
        cases = self._tests(proof["cases"])
        flags = proof.get("known", False), proof.get("unproven", False)
        return Proof(proof["test"], cases, bites, proof["toothless"], proof["smallestError"], *flags)

    def _tests(self, ranges: str) -> tuple[str, ...]:
        runs = [[int(end) for end in part.split("-")] for part in ranges.split(",") if part]
        return tuple(self._names[str(number)] for run in runs for number in range(run[0], run[-1] + 1))


def _place(file: str, location: Any) -> Place:
    return Place(file, *(int(location[end][axis]) for end in ("start", "end") for axis in ("line", "column")))
