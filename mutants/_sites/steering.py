"""Which values and statements can steer a kernel: move an address, change a trip count, or part threads.

It is a taint analysis, run backwards from those uses. It ignores the order of statements, so it errs towards steering.
"""

import enum
import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence

from kernelbite.mutants._sites import dialects
from kernelbite.mutants._sites.aliases import Aliases, Cell, arguments
from kernelbite.mutants._sites.control import Control, atoms, exits, tests_around
from kernelbite.mutants._sites.tree import JUMPS, Function, Node, Type

_ADDRESSED = re.compile(r"v(load|store).*|async_work_group.*|mem(cpy|set)|prefetch|(read|write)_image.*|malloc")


class Reach(enum.IntEnum):
    VALUES = 0
    CONTROL = 1
    MEMORY = 2


def _is_collective(node: Node) -> bool:
    return node.kind == "call" and bool(
        dialects.GROUP_CALL.fullmatch(node.word) or dialects.WARP_CALL.fullmatch(node.word)
    )


class Steering:
    """Vertices are nodes (their values), cells, and `("runs", node or function)`. An edge leads to what it needs."""

    def __init__(self, functions: Sequence[Function], aliases: Aliases, texts: Sequence[str]) -> None:
        self._aliases = aliases
        self._texts = texts
        self._control = Control()
        self._needs: dict[Hashable, list[Hashable]] = defaultdict(list)
        self._reach: dict[Hashable, Reach] = {}
        self._sinks: list[tuple[Hashable, Reach]] = []
        self._stores: list[tuple[Node, Cell]] = []
        self.guards: set[Node] = set()
        """Tests and jumps that keep an access in its place."""
        nodes = aliases.function_of
        for node, function in nodes.items():
            self._link_value(node, function)
            self._find_sinks(node)
        self.addressing = self._spread((vertex, Reach.MEMORY) for vertex in self._addresses(nodes))
        """Whatever flows into an address as a value."""
        for node, function in nodes.items():
            self._link_control(node, function)
        self._find_guards(functions)
        self._find_blind_spots(functions)
        self._reach = self._spread([*self._sinks, *((vertex, Reach.MEMORY) for vertex in self.addressing)])
        if any(_makes_an_integer(node) and node in self.addressing for node in nodes):
            # One kernel's output may be the next one's index.
            stores = [(node, Reach.CONTROL) for node, cell in self._stores if "host" in cell.traits]
            self._reach = self._spread([*self._reach.items(), *stores])

    def of_value(self, node: Node) -> Reach:
        """What a change in the value of `node` can do."""
        joined = node.kind == "logical" or (node.kind == "unary" and node.word == "!")
        parts = [self.of_value(child) for child in node.children] if joined else []
        return max([self._reach.get(node, Reach.VALUES), *parts])

    def of_dropping(self, statement: Node) -> Reach:
        vertices: list[Hashable] = [statement, *(node for node in statement.walk() if node.kind == "assign")]
        vertices += [("runs", node) for node in statement.walk()]
        return max(self._reach.get(vertex, Reach.VALUES) for vertex in vertices)

    def _spread(self, sinks: Iterable[tuple[Hashable, Reach]]) -> dict[Hashable, Reach]:
        reach: dict[Hashable, Reach] = {}
        for start, level in sorted(sinks, key=lambda sink: -sink[1]):
            waiting = [start]
            while waiting:
                vertex = waiting.pop()
                if vertex not in reach:
                    reach[vertex] = level
                    waiting += self._needs.get(vertex, ())
        return reach

    def _link_value(self, node: Node, function: Function) -> None:
        needs, aliases = self._needs, self._aliases
        if node.type.kind == "record":
            for key in _field_keys(node.type):
                needs[aliases.named(key)].append(node)
        if node.callee:
            needs[node].append(aliases.named(node.callee))
            for parameter, argument in arguments(node):
                needs[aliases.cell(parameter)].append(argument)
        elif node.kind in ("assign", "variable"):
            cell = aliases.cell(node)
            needs[cell].append(node)
            needs[node] += node.children[1:] if node.word == "=" else node.children
        elif node.kind == "return":
            needs[aliases.named(function)].append(node)
            needs[node] += node.children
        elif node.kind in ("name", "member", "index") or (node.kind == "unary" and node.word == "*"):
            needs[node] += [aliases.cell(node)] if node.type.kind != "array" else []
        elif not (node.kind == "unary" and node.word == "&"):
            needs[node] += node.children
        if node.kind == "call" and not node.callee:
            for cell in (aliases.target(child) for child in node.children if child.type.kind in ("pointer", "array")):
                needs[node].append(cell)
                if not node.word.startswith(("vload", "__ld")):
                    needs[cell] += [node, ("runs", node)]
                    self._stores.append((node, cell))

    def _addresses(self, nodes: Iterable[Node]) -> Iterable[Node]:
        for node in nodes:
            if node.type.kind == "pointer" or node.role == "index":
                yield node
            elif node.kind == "call" and _ADDRESSED.fullmatch(node.word):
                given = node.children[1:] if node.word.startswith("vstore") else node.children
                yield from (child for child in given if child.type.kind == "int")

    def _find_sinks(self, node: Node) -> None:
        sinks = self._sinks
        if node.kind == "loop":
            sinks += [(vertex, Reach.CONTROL) for vertex in (("runs", node), *node.having("condition"), *exits(node))]
        elif node.kind == "goto" or (node.fixed and node.kind == "variable" and node.type.kind == "int"):
            sinks.append((node, Reach.MEMORY))
        elif node.kind == "asm":
            sinks += [(vertex, Reach.MEMORY) for vertex in (("runs", node), *node.children)]
        elif _is_collective(node):
            sinks.append((("runs", node), Reach.MEMORY))
            if node.word.endswith("_sync"):  # its mask and its lanes
                sinks += [(child, Reach.MEMORY) for child in (*node.children[:1], *node.children[2:])]
        elif node.kind == "assign" and "host" in self._aliases.traits(node.children[0]):
            self._stores.append((node, Cell({"host"})))
            if _holds_integers(node.type):
                sinks.append((node, Reach.CONTROL))
        elif node.kind == "call" and self._stores and self._stores[-1][0] is node:
            stored = node.children[0].type if node.word.startswith("vstore") else node.type
            if "host" in self._stores[-1][1].traits and _holds_integers(stored):
                sinks += [(node, Reach.CONTROL), (("runs", node), Reach.CONTROL)]

    def _link_control(self, node: Node, function: Function) -> None:
        target = node.children[0] if node.kind == "assign" else None
        if target and target.kind == "name" and target.type.kind != "record" and self._is_local(target, function):
            # What happened before the variable existed, or after its function returned, cannot change it.
            jumps = (jump for jump in self._control.jumps_past(node) if jump.kind != "return")
            self._needs[node] += [one for one in (*tests_around(node), *jumps) if one.tokens.start > target.key]
        elif target or node.kind in ("loop", "call", "asm", *JUMPS) or node.callee:
            runs = ("runs", node)
            self._needs[runs] += [*tests_around(node), *self._control.jumps_past(node)]
            if node.kind in ("loop", "call", "asm") or node.callee:
                self._needs[runs].append(("runs", function))
            else:
                self._needs[node] += [runs, ("runs", function)] if target else [runs]
            if node.callee:
                self._needs["runs", node.callee].append(runs)

    def _is_local(self, name: Node, function: Function) -> bool:
        declared = name.key in function.body.tokens or any(one.key == name.key for one in function.parameters)
        return declared and not self._aliases.cell(name).traits & {"host"} and "&" not in self._texts[name.key - 1]

    def _find_guards(self, functions: Sequence[Function]) -> None:
        """A test guards an access if it is about position. One that only looks at values, as at a NaN, does not."""
        positional = self._positional_cells(functions)
        accessing = {
            function for function in functions if function.opaque or any(map(self._is_access, function.body.walk()))
        }
        touching = {function for function in functions if not accessing.isdisjoint(function.reach())}
        guarding: dict[Node, list[Node]] = {}
        for node in self._aliases.function_of:
            if not (self._is_access(node) or node.callee in touching):
                continue
            around = set(node.lineage())
            tests = [test for test in tests_around(node) if not self._made_either_way(node, test)]
            for jump in (None, *self._control.jumps_past(node)):
                if jump:
                    tests = [test for test in tests_around(jump) if test.parent not in around]
                for test in tests:
                    if test not in guarding:
                        in_loop = test.parent is not None and test.parent.kind == "loop"
                        guarding[test] = [one for one in atoms(test) if in_loop or self._is_about(one, positional)]
                    self.guards.update(guarding[test], [jump] if jump and guarding[test] else [])
        self._sinks += [(guard, Reach.MEMORY) for guard in self.guards]

    def _is_access(self, node: Node) -> bool:
        """Whether `node` itself reads or writes an element of some array."""
        if node.kind == "index":
            return node.children[0].type.kind == "pointer" or not node.children[1].is_constant
        if node.kind == "call" and (node.callee or _ADDRESSED.fullmatch(node.word)):
            return not node.callee
        follows = node.kind in ("member", "lane", "call") or (node.kind, node.word) == ("unary", "*")
        pointers = [child for child in node.children if child.type.kind in ("pointer", "array")] if follows else []
        return any("many" in self._aliases.target(pointer).traits for pointer in pointers)

    def _made_either_way(self, access: Node, test: Node) -> bool:
        """Whether both branches of the `if` that `test` decides make this very access."""
        branches = test.parent.having("statement") if test.parent and test.parent.kind == "if" else []
        wanted = self._text(access)
        return len(branches) == 2 and all(
            any(
                self._is_access(one) and self._text(one) == wanted and next(tests_around(one)) is test
                for one in arm.walk()
            )
            for arm in branches
        )

    def _text(self, node: Node) -> Sequence[str]:
        return self._texts[node.tokens.start : node.tokens.stop]

    def _positional_cells(self, functions: Sequence[Function]) -> set[Cell]:
        """Sizes, thread numbers and indices, and the integers computed from them."""
        aliases = self._aliases
        cells = {vertex for vertex in self.addressing if isinstance(vertex, Cell)}
        flows: list[tuple[Cell, list[Node]]] = []
        for function in functions:
            for parameter in function.parameters if function.launch_names or function.opaque else ():
                cells |= {aliases.cell(parameter)} if parameter.type.kind == "int" else set()
                cells |= {aliases.named(key) for key in _field_keys(parameter.type.element or parameter.type, "int")}
        for node, function in aliases.function_of.items():
            values = node.children[-1:]
            if node.callee:
                flows += [(aliases.cell(one), [given]) for one, given in arguments(node) if one.type.kind == "int"]
            elif node.kind == "list":
                flows += [(aliases.named(key), node.children) for key in _field_keys(node.type, "int")]
            elif values and node.kind in ("assign", "variable", "return") and values[0].converted.kind == "int":
                flag = node.kind != "variable" and values[0].is_constant and node.word in ("=", "return")
                tests = [test for test in tests_around(node) if flag and test.parent and test.parent.kind != "loop"]
                flows.append((aliases.named(function) if node.kind == "return" else aliases.cell(node), values + tests))
        while found := {
            cell for cell, values in flows if cell not in cells and any(self._is_about(one, cells) for one in values)
        }:
            cells |= found
        return cells

    def _is_about(self, node: Node, positional: set[Cell]) -> bool:
        if node.type.kind == "pointer" or dialects.POSITION.fullmatch(node.word):
            return True
        if node.kind in ("name", "member", "index") or node.callee or (node.kind == "unary" and node.word == "*"):
            loaded = node.type.kind == "int" and "host" in self._aliases.traits(node)
            return loaded or self._aliases.cell(node) in positional
        return any(self._is_about(child, positional) for child in node.children)

    def _may_spin(self, node: Node) -> bool:
        return node.kind == "asm" and bool(re.search(r"\b(bra|brx|call|j\w{1,3})\b", " ".join(self._text(node))))

    def _find_blind_spots(self, functions: Sequence[Function]) -> None:
        """Where no budget holds or we cannot follow, everything steers."""
        for function in functions:
            nodes = list(function.body.walk())
            recursive = any(function in used.reach() for used in function.uses)
            if function.opaque or recursive or any(map(self._may_spin, nodes)):
                cells = [self._aliases.cell(parameter) for parameter in function.parameters]
                cells += [cell.pointee() for cell in cells]
                self._sinks += [(vertex, Reach.MEMORY) for vertex in (("runs", function), *cells, *nodes)]


def _field_keys(given: Type, kind: str = "") -> list[int]:
    keys = [member.key for member in given.fields if kind in ("", member.type.kind)]
    for member in given.fields:
        inner = member.type
        while inner.kind == "array" and inner.element:
            inner = inner.element
        keys += _field_keys(inner, kind)
    return keys


def _holds_integers(given: Type) -> bool:
    return given.kind in ("int", "pointer") or bool(_field_keys(given, "int"))


def _makes_an_integer(node: Node) -> bool:
    return node.type.kind == "float" and "int" in (node.converted.kind, node.parent and node.parent.type.kind)
