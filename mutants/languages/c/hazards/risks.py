"""Which values and statements can steer a kernel: move an address, change a trip count, or part threads.

It is a taint analysis, run backwards from those uses. It ignores the order of statements, so it errs towards steering.
"""

import contextlib
import enum
import graphlib
import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence

from kernelbite.mutants.languages.c.hazards._guards import find_guards
from kernelbite.mutants.languages.c.hazards.aliases import Aliases, Cell, arguments, field_keys
from kernelbite.mutants.languages.c.hazards.control import Control, Link, exits, is_joined, links
from kernelbite.mutants.languages.c.parse import built_ins
from kernelbite.mutants.languages.c.parse.tree import JUMPS, NARROW_FLOATS, Function, Node, Type


class Risk(enum.IntEnum):
    VALUES = 0
    CONTROL = 1
    MEMORY = 2


def _is_collective(node: Node) -> bool:
    return node.kind == "call" and bool(
        built_ins.GROUP_CALL.fullmatch(node.word) or built_ins.WARP_CALL.fullmatch(node.word)
    )


def _takes_address(node: Node) -> bool:
    """Whether it calls a library's function that may do anything with a pointer and the integers beside it."""
    operands = node.children if node.origin and node.kind in ("call", "construct") else ()
    return any(operand.type.kind in ("pointer", "array") for operand in operands)


class Risks:
    """An edge leads to what a vertex needs. Vertices are nodes, cells, links, and `("runs", node or function)`."""

    def __init__(self, functions: Sequence[Function], aliases: Aliases, texts: Sequence[str]) -> None:
        self._aliases = aliases
        self._texts = texts
        self.control = Control(aliases.function_of)
        self._needs: dict[Hashable, list[Hashable]] = defaultdict(list)
        self._reach: dict[Hashable, Risk] = {}
        self._sinks: list[tuple[Hashable, Risk]] = []
        self._stores: list[tuple[Node, Cell]] = []
        nodes = aliases.function_of
        for node, function in nodes.items():
            self._link_value(node, function)
            self._find_sinks(node)
        self.addressing = self._spread((vertex, Risk.MEMORY) for vertex in self._addresses(nodes))
        """Whatever flows into an address as a value."""
        for node, function in nodes.items():
            self._link_control(node, function)
        self._needs.update((link, [link.node, link.rest]) for link in self.control.links)
        addresses = [vertex for vertex in self.addressing if isinstance(vertex, Cell)]
        self.guards = find_guards(functions, aliases, self.control, texts, addresses)
        """Tests and jumps that keep an access in its place."""
        self._sinks += [(guard, Risk.MEMORY) for guard in self.guards]
        self._find_blind_spots(functions)
        self._reach = self._spread([*self._sinks, *((vertex, Risk.MEMORY) for vertex in self.addressing)])
        if any(_makes_an_integer(node) and node in self.addressing for node in nodes):
            # One kernel's output may be the next one's index.
            stores = [(node, Risk.CONTROL) for node, cell in self._stores if "host" in cell.traits]
            self._reach = self._spread([*self._reach.items(), *stores])
        self._joined: dict[Node, Risk] = {}
        for node in filter(is_joined, reversed(nodes)):
            self._joined[node] = max(map(self.of_value, (node, *node.children)))

    def of_value(self, node: Node) -> Risk:
        """What a change in the value of `node` can do."""
        return self._joined.get(node) or self._reach.get(node, Risk.VALUES)

    def of_dropping(self, statement: Node) -> Risk:
        vertices: list[Hashable] = [statement, *(node for node in statement.walk() if node.kind == "assign")]
        vertices += [("runs", node) for node in statement.walk()]
        return max(self._reach.get(vertex, Risk.VALUES) for vertex in vertices)

    def _spread(self, sinks: Iterable[tuple[Hashable, Risk]]) -> dict[Hashable, Risk]:
        reach: dict[Hashable, Risk] = {}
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
            for key in field_keys(node.type):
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
        if node.origin or node.kind == "asm":
            self._link_unread(node)

    def _link_unread(self, node: Node) -> None:
        """Code that we do not read may put all that it is given into all that it can change."""
        aliases = self._aliases
        self._needs[node] += node.children if node.kind != "assign" else []
        for child in node.children:
            if child.lent and node.kind != "assign":
                self._needs[aliases.cell(child)] += [node, ("runs", node)]
            # The integers behind a pointer may be indices, as in `array[coordinates]`.
            holds_indices = node.kind != "index" or child.role == "index"
            if child.type.element and (node.kind == "asm" or (holds_indices and child.type.element.kind == "int")):
                self._needs[child].append(aliases.target(child))

    def _addresses(self, nodes: Iterable[Node]) -> Iterable[Node]:
        for node in nodes:
            if node.type.kind == "pointer" or node.role == "index":
                yield node
            elif node.kind == "call" and built_ins.ADDRESSED.fullmatch(node.word):
                given = node.children[1:] if node.word.startswith("vstore") else node.children
                yield from (child for child in given if child.type.kind == "int")
            if _takes_address(node):
                yield from (child for child in node.children if child.type.kind == "int")

    def _find_sinks(self, node: Node) -> None:
        sinks = self._sinks
        if node.origin == "collective" or _takes_address(node):
            steering = (child for child in node.children if child.type.kind in ("int", "pointer", "array"))
            sinks += [(vertex, Risk.MEMORY) for vertex in (("runs", node), *steering)]
        if node.kind == "loop":
            sinks += [(vertex, Risk.CONTROL) for vertex in (("runs", node), *node.having("condition"), *exits(node))]
        elif node.kind == "goto" or (node.fixed and node.kind == "variable" and node.type.kind == "int"):
            sinks.append((node, Risk.MEMORY))
        elif node.kind == "asm" or node.indirect:
            sinks += [(vertex, Risk.MEMORY) for vertex in (("runs", node), *node.children)]
            pointers = (child for child in node.children if node.indirect and child.type.kind in ("pointer", "array"))
            sinks += [(self._aliases.target(pointer), Risk.MEMORY) for pointer in pointers]
        elif _is_collective(node):
            sinks.append((("runs", node), Risk.MEMORY))
            if node.word.endswith("_sync"):  # its mask and its lanes
                sinks += [(child, Risk.MEMORY) for child in (*node.children[:1], *node.children[2:])]
        elif node.kind == "assign" and "host" in self._aliases.traits(node.children[0]):
            self._stores.append((node, Cell({"host"})))
            if _holds_integers(node.type):
                sinks.append((node, Risk.CONTROL))
        elif node.kind == "call" and self._stores and self._stores[-1][0] is node:
            stored = node.children[0].type if node.word.startswith("vstore") else node.type
            if "host" in self._stores[-1][1].traits and _holds_integers(stored):
                sinks += [(node, Risk.CONTROL), (("runs", node), Risk.CONTROL)]

    def _link_control(self, node: Node, function: Function) -> None:
        control = self.control
        target = node.children[0] if node.kind == "assign" else None
        if target and target.kind == "name" and target.type.kind != "record" and self._is_local(target, function):
            # What happened before the variable existed, or after its function returned, cannot change it.
            for link in (control.tests[node], control.local_jumps[node]):
                self._need_those_after(node, link, target.key)
        elif target or node.kind in ("loop", "call", "asm", *JUMPS) or node.callee or node.origin or node.indirect:
            runs = ("runs", node)
            self._needs[runs] += [control.tests[node], control.jumps[node]]
            if node.kind in ("loop", "call", "asm") or node.callee or node.indirect or (node.origin and not target):
                self._needs[runs].append(("runs", function))
            else:
                self._needs[node] += [runs, ("runs", function)] if target else [runs]
            if node.callee:
                self._needs["runs", node.callee].append(runs)

    def _need_those_after(self, node: Node, first: Link | None, token: int) -> None:
        for link in links(first):
            if link.earliest > token:
                self._needs[node].append(link)
            if not link.earliest <= token < link.latest:
                break
            self._needs[node] += [link.node] if link.node.tokens.start > token else []

    def _is_local(self, name: Node, function: Function) -> bool:
        declared = name.key in function.body.tokens or any(one.key == name.key for one in function.parameters)
        return declared and not self._aliases.cell(name).traits & {"host"} and "&" not in self._texts[name.key - 1]

    def _may_spin(self, node: Node) -> bool:
        words = self._texts[node.tokens.start : node.tokens.stop] if node.kind == "asm" else ()
        return bool(words and re.search(r"\b(bra|brx|call|j\w{1,3})\b", " ".join(words)))

    def _find_blind_spots(self, functions: Sequence[Function]) -> None:
        """Where no budget holds or we cannot follow, everything steers."""
        recursive = _recursive(functions)
        for function in functions:
            nodes = list(function.body.walk())
            if function.opaque or function in recursive or any(map(self._may_spin, nodes)):
                cells = [self._aliases.cell(parameter) for parameter in function.parameters]
                cells += [cell.pointee() for cell in cells]
                self._sinks += [(vertex, Risk.MEMORY) for vertex in (("runs", function), *cells, *nodes)]


def _recursive(functions: Sequence[Function]) -> set[Function]:
    """graphlib hands out all but the functions that lead to a cycle."""
    sorter = graphlib.TopologicalSorter({function: function.uses for function in functions})
    with contextlib.suppress(graphlib.CycleError):
        sorter.prepare()
    left = set(functions)
    while ready := sorter.get_ready():
        sorter.done(*ready)
        left.difference_update(ready)
    return {function for function in left if any(function in used.reach() for used in function.uses)}


def _holds_integers(given: Type) -> bool:
    return given.kind in ("int", "pointer") or (given.name not in NARROW_FLOATS and bool(field_keys(given, "int")))


def _makes_an_integer(node: Node) -> bool:
    is_float = node.type.kind == "float" or node.type.name in NARROW_FLOATS
    return is_float and "int" in (node.converted.kind, node.parent and node.parent.type.kind)
