"""The report as one HTML page that needs no network."""

import base64
import hashlib
from importlib import resources
from typing import Any
from urllib.parse import urlencode

import jinja2
from markupsafe import Markup

from kernelbite.core.words import count
from kernelbite.mutants.model.names import short_names
from kernelbite.mutants.model.report import Report, percent
from kernelbite.mutants.model.verdict import Verdict
from kernelbite.mutants.reports import _matrix, _syntax, cures, source, tallies
from kernelbite.mutants.reports.causes import causes
from kernelbite.mutants.reports.inert import visible

VERDICTS = {
    Verdict.SURVIVED: ("✕", "bad", "It ran, and no test noticed."),
    Verdict.NOT_REACHED: ("∅", "warn", "No test runs this code."),
    Verdict.NOT_RUN: ("?", "open", "It could not be run safely, or time ran out."),
    Verdict.TIMEOUT: ("∞", "fair", "The loop budget or the clock ran out."),
    Verdict.CRASHED: ("!", "fair", "The worker died or a checker objected, and no test asserted on that."),
    Verdict.KILLED: ("✓", "good", "A test failed."),
    Verdict.WAIVED: ("~", "idle", "A person gave a reason to leave it out."),
    Verdict.TOLERATED: ("≈", "idle", "It survived, and changed the output by no more than the project allows."),
    Verdict.EQUIVALENT: ("=", "idle", "It compiles to the same code."),
    Verdict.INVALID: ("–", "idle", "It does not compile."),
}
"""The sign, CSS class and meaning of each verdict, worst first."""


def to_html(report: Report) -> str:
    rows = _matrix.rows(report)
    names = short_names(row.proof.test for row in rows)
    style, script = _asset("page.css"), _asset("page.js")
    environment = jinja2.Environment(
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=lambda value: visible(value) if type(value) is str else value,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    environment.filters |= {"percent": percent, "number": "{:,}".format, "count": count}
    return environment.from_string(_asset("page.html.jinja")).render(
        report=report,
        counts=report.counts,
        verdicts=VERDICTS,
        tallies=tallies,
        cures=cures,
        causes=causes(report.outcomes),
        rows=rows,
        names=names,
        link=lambda **state: "#" + urlencode({key: visible(str(value)) for key, value in state.items()}),
        data=_all_visible(_data(report, rows, names)),
        style=Markup(style),
        script=Markup(script),
        style_hash=_hash(style),
        script_hash=_hash(script),
    )


def _data(report: Report, rows: list[_matrix.MatrixRow], names: dict[str, str]) -> dict[str, Any]:
    """What page.js draws from. Files, verdicts and tests are referred to by their position."""
    files = sorted({*report.files, *(outcome.mutant.place.file for outcome in report.outcomes)}, key=_by_folder)
    lines = {file: source.lines(report.files.get(file, "")) for file in files}
    positions = {file: at for at, file in enumerate(files)}
    ranks = {outcome.mutant.id: rank for rank, outcome in enumerate(tallies.missed(report))}
    mutants = []
    for at, outcome in sorted(enumerate(report.outcomes), key=lambda pair: pair[1].mutant.place):
        mutant = outcome.mutant
        diff, more = source.diff(mutant, lines[mutant.place.file], limit=20)
        mutants.append(
            {
                "id": mutant.id,
                "verdict": list(VERDICTS).index(outcome.verdict),
                "operator": mutant.operator,
                "description": mutant.description,
                "instances": tallies.instances(outcome),
                "file": positions[mutant.place.file],
                "line": mutant.place.line,
                "function": mutant.function,
                "kernels": outcome.kernels,
                "reason": outcome.reason,
                "effect": tallies.effect(outcome),
                "saw": tallies.saw(outcome),
                "cure": outcome.cure,
                "scored": outcome.scored,
                "known": outcome.known,
                "rank": ranks.get(mutant.id, 0),
                "replay": outcome.replay,
                "diff": [(row.sign, row.number, row.before, row.changed, row.after) for row in diff],
                "more": more,
                "killer": outcome.killed_by[0] if outcome.killed_by else "",
                "cells": "".join(row.cells[at].value for row in rows),
            }
        )
    return {
        "verdicts": [
            {"name": verdict.value, "sign": sign, "tone": tone, "meaning": meaning}
            for verdict, (sign, tone, meaning) in VERDICTS.items()
        ],
        "files": [{"name": file, "lines": _syntax.coloured(file, report.files.get(file, ""))} for file in files],
        "tests": [names[row.proof.test] for row in rows],
        "mutants": mutants,
    }


def _by_folder(file: str) -> tuple[str, str, str]:
    return file.rpartition("/")


def _all_visible(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _all_visible(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_all_visible(item) for item in value]
    return visible(value) if isinstance(value, str) else value


def _asset(name: str) -> str:
    return resources.files("kernelbite.mutants.reports").joinpath(name).read_text(encoding="utf-8")


def _hash(text: str) -> Markup:
    return Markup(base64.b64encode(hashlib.sha256(text.encode()).digest()).decode())
