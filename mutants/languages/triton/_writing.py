"""A function's text with a mutant, a switch, probes and loop budgets."""

import ast
import dataclasses
import functools
from collections.abc import Iterator
from typing import NamedTuple

from kernelbite.devices.triton.specialisation import Function as Given
from kernelbite.mutants.languages import state
from kernelbite.mutants.languages.triton.expressions import is_static_branch
from kernelbite.mutants.languages.triton.function import Function
from kernelbite.mutants.languages.triton.numerics import NUDGE, SUPPORT

_WORDS, _SWITCH, _BUDGET = state.NAME, "_kb_switch", "_kb_budget"
_HEAD = f"""
{_SWITCH} = {SUPPORT}.word({_WORDS}, {state.SWITCH})
{NUDGE} = {SUPPORT}.word({_WORDS}, {state.NUDGE})
"""
_BEFORE_LOOPS = f"{_BUDGET} = {SUPPORT}.wide({SUPPORT}.word({_WORDS}, {state.BUDGET}))\n"


class Edit(NamedTuple):
    function: int
    start: int
    end: int
    text: str


class Wiring(NamedTuple):
    """What a function needs to talk to the host."""

    probe: int | None
    """The first of its own, if it is to have any."""
    wired: frozenset[int]
    """The functions that take the state, as their first argument."""
    is_kernel: bool
    switched: tuple[tuple[int, Edit], ...]
    """With their numbers."""


@functools.lru_cache(maxsize=256)
def write(given: Given, edit: Edit | None, wiring: Wiring | None) -> Given:
    """`given` has the text as its file indents it."""
    text = given.text if edit is None else given.text[: edit.start] + edit.text + given.text[edit.end :]
    function = Function(given, text)
    if wiring is not None:
        _Writer(function, wiring).wire()
    function.tree.returns = None
    written = ast.unparse(function.tree)
    lines = [given.line] * (written.count("\n") + 1)
    edited, lost = (
        (given.text.count("\n", 0, edit.start) + 1, given.text.count("\n") - text.count("\n")) if edit else (0, 0)
    )
    for old, new in zip(_statements(function.tree), _statements(ast.parse(written)), strict=True):
        lines[new.lineno - 1] = given.line + old.lineno - 1 + lost * (old.lineno > edited)
    ours = {SUPPORT: ("module", f"{__package__}.support"), NUDGE: ("constexpr", ("literal", "0"))}
    return dataclasses.replace(given, text=written, lines=tuple(lines), names=(*given.names, *ours.items()))


def stretches(tree: ast.AST) -> list[list[ast.stmt]]:
    """Runs of statements that are all reached if the first is. Each has a probe."""
    found: list[list[ast.stmt]] = []
    for block in (vars(node).get(part) for node in _statements(tree) for part in ("body", "orelse")):
        for before, statement in zip([None, *(block or ())], block or (), strict=False):
            if before is None or any(isinstance(node, ast.Return) for node in ast.walk(before)):
                found.append([])
            found[-1].append(statement)
    return found


def choices(function: Function) -> list[ast.IfExp]:
    """Each `a if FLAG else b` that the compiler decides whenever its statement is reached. Both sides have a probe."""
    plain = ast.Assign | ast.AugAssign | ast.AnnAssign | ast.Return | ast.Expr
    return [
        node
        for node in function.nodes
        if isinstance(node, ast.IfExp) and is_static_branch(function, node) and not function.calls(node.test)
        if isinstance(function.statement(node), plain)
        if not any(isinstance(one, ast.IfExp | ast.BoolOp | ast.ListComp | ast.Lambda) for one in function.above(node))
    ]


def is_loop(function: Function, node: ast.AST) -> bool:
    """One that runs on the device, and so needs a budget."""
    if isinstance(node, ast.For) and isinstance(node.iter, ast.Call):
        return function.call(node.iter).name != "static_range"
    return isinstance(node, ast.While)


class _Writer:
    def __init__(self, function: Function, wiring: Wiring) -> None:
        self._function, self._wiring = function, wiring
        self._probes: dict[ast.stmt, int] = {}
        self._choices: dict[ast.IfExp, int] = {}
        if (first := wiring.probe) is not None:
            self._probes = {stretch[0]: first + index for index, stretch in enumerate(stretches(function.tree))}
            self._choices = {one: first + len(self._probes) + 2 * at for at, one in enumerate(choices(function))}
        self._loops = [node for node in function.nodes if is_loop(function, node)]

    def wire(self) -> None:
        tree = self._function.tree
        self._hand_on_the_state(tree)
        counts = "".join(f"_kb_count{index} = {SUPPORT}.wide(0)\n" for index in range(len(self._loops)))
        echo = f"{SUPPORT}.tell({_WORDS}, {state.ECHO}, {_SWITCH} + 1)" * self._wiring.is_kernel
        tree.body = [*_code(_HEAD + _BEFORE_LOOPS * bool(counts) + counts + echo, tree), *self._block(tree.body)]
        (tree.args.posonlyargs or tree.args.args).insert(0, ast.arg(_WORDS))

    def _hand_on_the_state(self, within: ast.AST) -> None:
        for call in self._function.calls(within):
            if call.helper in self._wiring.wired:
                call.node.args.insert(0, ast.Name(_WORDS))

    def _block(self, block: list[ast.stmt]) -> list[ast.stmt]:
        written = []
        for statement in block:
            if statement in self._probes:
                written += _code(f"{SUPPORT}.tell({_WORDS}, {state.PROBES + self._probes[statement]}, 1)", statement)
            for choice, probe in self._choices.items():
                if self._function.statement(choice) is statement:
                    yes, no = (f"{SUPPORT}.tell({_WORDS}, {state.PROBES + probe + side}, 1)" for side in (0, 1))
                    written += _code(f"if {ast.unparse(choice.test)}:\n {yes}\nelse:\n {no}", statement)
            for part in ("body", "orelse"):
                if inner := getattr(statement, part, None):
                    setattr(statement, part, self._block(inner))
            written += self._budgeted(statement) if statement in self._loops else self._switched(statement)
        return written

    def _budgeted(self, loop: ast.stmt) -> list[ast.stmt]:
        index = self._loops.index(loop)
        count, start, end, step = (f"_kb_{word}{index}" for word in ("count", "start", "end", "step"))
        common = f"{_WORDS}, {_BUDGET}, {count}"
        if isinstance(loop, ast.While):
            test = loop.test
            hinted = isinstance(test, ast.Call) and self._function.call(test).name == "condition"
            condition = vars(test)["args"][0] if hinted else test
            loop.test = ast.parse(f"{SUPPORT}.allowed({common}, {ast.unparse(condition)})", mode="eval").body
            loop.body = [*_code(f"{count} += 1", loop), *loop.body]
            return [loop, *_code(f"{SUPPORT}.record({_WORDS}, {count})", loop)]
        call = self._function.call(vars(loop)["iter"])
        first, second, third = (call.argument(*way) for way in enumerate(("arg1", "arg2", "step")))
        ends = [ast.unparse(one) if one else "0" for one in ((first, second) if second else (None, first))]
        before, stride = "", ast.unparse(third) if third else "1"
        if third and self._function.calls(third):  # it might give the loop another value than it gave the budget
            before, stride = f"{step} = {stride}\n", step
        call.node.args = [*map(ast.Name, (start, end, stride)), *call.node.args[3:]]
        call.node.keywords = [one for one in call.node.keywords if one.arg not in ("arg1", "arg2", "step")]
        bounds = f"{start}, {end}, {count} = {SUPPORT}.bounded({common}, {', '.join(ends)}, {stride})"
        return [*_code(before + bounds, loop), loop]

    def _switched(self, statement: ast.stmt) -> list[ast.stmt]:
        """The statement stays whole, so the compiler rounds it as before. Each mutant is its own copy of it."""
        function, (start, end) = self._function, self._function.span(statement)
        mutants = {
            number: ast.parse(function.text[start : edit.start] + edit.text + function.text[edit.end : end]).body[0]
            for number, edit in self._wiring.switched
            if start <= edit.start < end and not hasattr(statement, "body")
        }
        if not mutants:
            return [statement]
        for mutant in mutants.values():
            self._hand_on_the_state(mutant)
        if isinstance(statement, ast.Expr):
            cases = "".join(f"if {_SWITCH} == {n}:\n {ast.unparse(mutant)}\nel" for n, mutant in mutants.items())
            return _code(f"{cases}se:\n {ast.unparse(statement)}", statement)
        target = ast.unparse(vars(statement).get("target") or vars(statement).get("targets", [ast.Name("")])[0])
        value = f"_kb_value{start}"
        lines = [
            f"{value} = {_result(statement, target)}",
            f"if ({_SWITCH} >= {min(mutants)}) & ({_SWITCH} <= {max(mutants)}):",
        ]
        for number, mutant in mutants.items():
            lines += [
                f" if {_SWITCH} == {number}:",
                f"  {value} = {SUPPORT}.fitted({number}, {_result(mutant, target)}, {value})",
            ]
        return _code("\n".join([*lines, f"{target} = {value}" if target else f"return {value}"]), statement)


def _result(statement: ast.stmt, target: str) -> str:
    """What it leaves in its variable, or returns."""
    match statement:
        case ast.AugAssign(_, sign, value):
            return ast.unparse(ast.BinOp(ast.Name(target), sign, value))
        case ast.Assign(_, value) | ast.Return(ast.expr() as value):
            return ast.unparse(value)
    return target


def _code(text: str, at: ast.stmt) -> list[ast.stmt]:
    module = ast.parse(text)
    for statement in _statements(module):
        statement.lineno = at.lineno
    return module.body


def _statements(node: ast.AST) -> Iterator[ast.stmt]:
    if isinstance(node, ast.stmt):
        yield node
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.stmt):
            yield from _statements(child)
