"""From libclang's cursors to our tree, for the functions that kernels reach."""

import bisect
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from kernelbite.devices.source import Source
from kernelbite.mutants.languages.c.dialects import DIALECTS
from kernelbite.mutants.languages.c.parse import built_ins
from kernelbite.mutants.languages.c.parse._libraries import FUNCTIONS
from kernelbite.mutants.languages.c.parse._losses import first_loss
from kernelbite.mutants.languages.c.parse._nodes import NodeReader
from kernelbite.mutants.languages.c.parse.libclang import Unit
from kernelbite.mutants.languages.c.parse.preprocessor import Expanded
from kernelbite.mutants.languages.c.parse.tokens import ParseError
from kernelbite.mutants.languages.c.parse.tree import Definition, Function, Node

_SCOPES = (
    "NAMESPACE", "LINKAGE_SPEC", "UNEXPOSED_DECL", "STRUCT_DECL", "CLASS_DECL", "UNION_DECL", "CLASS_TEMPLATE",
    "CLASS_TEMPLATE_PARTIAL_SPECIALIZATION", "FRIEND_DECL",
)  # fmt: skip
_INSTANCE = "kb_instance_"


class Parsed:
    """A program's definitions, and the trees of its kernels."""

    def __init__(self, source: Source, expanded: Expanded, partner: dict[int, int]) -> None:
        self._source = source
        self._tokens = expanded.tokens
        self._texts = [token.text for token in expanded.tokens]
        self._partner = partner
        wanted = [f"auto {_INSTANCE}{n} = {name};" for n, name in enumerate(source.templates)]
        self._unit = Unit(source.language, [*self._texts, *wanted], expanded.options)
        self._reader = NodeReader(self._unit, self._texts, partner, self._function, self._constant)
        self._functions: dict[int, Function] = {}
        self._unread: list[tuple[Function, Any]] = []
        self._instances: list[Any] = []
        self._cursors: dict[Definition, Any] = dict(self._definitions(self._unit.declarations))
        self.definitions = list(self._cursors)
        self._in_order = sorted(self.definitions, key=_body_start)
        self.errors: dict[Definition, tuple[int, str]] = {}
        """The first error in each function that has one, and its token."""
        errors = self._unit.errors()
        self.header_errors = [error for error in errors if error.in_header]
        """clang is not the headers' own compiler, so these count only where they cost us a part of the program."""
        for error in errors:
            if not error.in_header:
                self._note_error(error.line, error.message)
        self.cause = next((error.message for error in errors), self._unit.header_error)
        """Of whatever clang has dropped without a word. Empty if it has found no error anywhere."""
        self._check_kernels_are_there()
        self.kernels = self._read_kernels()

    def _check_kernels_are_there(self) -> None:
        words = DIALECTS[self._source.language].kernel_words
        for index in (index for index, text in enumerate(self._texts) if self.cause and text in words):
            end = next((at for at in range(index, len(self._texts)) if self._texts[at] in (";", "{")), index)
            if self._texts[end] == "{" and not self.definition_at(end):
                raise self._tokens[index].error(f"this kernel could not be parsed: {self.cause}")

    def _note_error(self, index: int, message: str) -> None:
        if definition := self.definition_at(index):
            self.errors.setdefault(definition, (index, message))
        elif 0 <= index < len(self._tokens):
            raise self._tokens[index].error(message)
        elif 0 <= index - len(self._tokens) < len(self._source.templates):
            raise ParseError(f"cannot instantiate {self._source.templates[index - len(self._tokens)]}: {message}")
        else:
            raise self._tokens[-1].error(message) if self._tokens else ParseError(message)

    def definition_at(self, index: int) -> Definition | None:
        after = bisect.bisect(self._in_order, index, key=_body_start)
        return self._in_order[after - 1] if after and index in self._in_order[after - 1].body else None

    def _definitions(self, cursors: Iterable[Any]) -> Iterator[tuple[Definition, Any]]:
        for cursor in cursors:
            if not self._unit.is_ours(cursor):
                continue
            kind = cursor.kind.name
            if kind in _SCOPES:
                yield from self._definitions(cursor.get_children())
            elif kind == "VAR_DECL" and cursor.spelling.startswith(_INSTANCE):
                self._instances.append(cursor)
            elif kind in (*FUNCTIONS, "FUNCTION_TEMPLATE") and (body := self._body(cursor)):
                start = self._unit.token(cursor)
                while start and self._texts[start - 1] not in (";", "{", "}"):
                    start -= 1
                words = set(self._texts[start : body.start])
                kernel = bool(words & DIALECTS[self._source.language].kernel_words)
                result = cursor.result_type
                yield (
                    Definition(
                        cursor.spelling,
                        range(start, body.start),
                        self._unit.token(cursor),
                        body,
                        self._unit.type(result),
                        result.spelling,
                        kernel,
                        bool(words & {"constexpr", "consteval"}),
                    ),
                    cursor,
                )

    def _body(self, cursor: Any) -> range | None:
        last = self._unit.tokens(cursor).stop - 1
        if 0 <= last < len(self._texts) and self._texts[last] == "}":
            return range(self._partner[last], last + 1)
        return None

    def _read_kernels(self) -> list[Function]:
        dialect = DIALECTS[self._source.language]
        named = [
            (definition.name, cursor)
            for definition, cursor in self._cursors.items()
            if definition.kernel and cursor.kind.name != "FUNCTION_TEMPLATE" and not dialect.one_kernel
        ]
        for name, instance in zip(map(dialect.launch_name, self._source.templates), self._instances, strict=True):
            uses = (one.referenced for one in instance.walk_preorder() if one.kind.name == "DECL_REF_EXPR")
            named += [(name, used) for used in uses if used is not None and used.kind.name in FUNCTIONS][:1]
        kernels: dict[Function, None] = {}
        for name, cursor in named:
            if kernel := self._function(cursor):
                kernel.launch_names.append(name)
                kernels[kernel] = None
        while self._unread:
            self._read(*self._unread.pop())
        return list(kernels)

    def _function(self, declaration: Any) -> Function | None:
        """The function that the program defines for `declaration`. Its body is read later."""
        cursor = declaration.get_definition()
        if cursor is None or not self._unit.is_ours(cursor):
            return None
        if cursor.hash not in self._functions:
            body = self._body(cursor)
            if body is None:
                return None
            name = re.sub(r"<.+>$", "", cursor.spelling)
            function = Function(
                name, self._unit.token(cursor), Node("block", body), self._unit.type(cursor.result_type)
            )
            self._functions[cursor.hash] = function
            self._unread.append((function, cursor))
        return self._functions[cursor.hash]

    def _constant(self, declaration: Any) -> Function | None:
        """The initialiser of a variable at file scope, as a function that its users call."""
        if declaration.hash not in self._functions:
            if not self._unit.is_ours(declaration) or self.definition_at(self._unit.token(declaration)):
                return None
            name = self._unit.token(declaration)
            function = Function(
                declaration.spelling, name, Node("statement", self._unit.tokens(declaration), fixed=True)
            )
            self._functions[declaration.hash] = function
            function.body.adopt(self._reader.read(declaration, function), "statement")
        return self._functions[declaration.hash]

    def _read(self, function: Function, cursor: Any) -> None:
        definition = self.definition_at(function.body.tokens.start)
        function.template = definition is not None and self._cursors[definition].hash != cursor.hash
        if definition and self.cause and (lost := first_loss(self._unit, cursor, self._texts)) is not None:
            near = (error.message for error in self.header_errors if error.line in definition.body)
            self.errors.setdefault(definition, (lost, f"it depends on an error elsewhere: {next(near, self.cause)}"))
        if definition in self.errors:
            function.opaque = True
            function.uses = self._named_in(function.body.tokens)
            for used in function.uses:
                used.opaque = True
            function.parameters = self._reader.parameters(cursor)
            return
        if definition and definition.constexpr:
            function.obstacle = "a constexpr function may run at compile time"
        self._reader.fill(function, cursor)
        _fix_constants(function.body, self._texts)

    def waits(self) -> set[int]:
        """The tokens at which threads may wait for each other in code that we do not read."""
        nodes = (node for function in self._functions.values() for node in function.body.walk())
        found = {node.tokens.start for node in nodes if built_ins.may_wait(node, self._texts)}
        if any(text.startswith("#include") for text in self._texts):
            found.update(index for definition in self.errors for index in definition.body if self._texts[index] == "(")
        return found

    def _named_in(self, tokens: range) -> list[Function]:
        words = set(self._texts[tokens.start : tokens.stop])
        cursors = [cursor for definition, cursor in self._cursors.items() if definition.name in words]
        return [found for cursor in cursors if cursor.kind.name in FUNCTIONS and (found := self._function(cursor))]


def _body_start(definition: Definition) -> int:
    return definition.body.start


def _fix_constants(body: Node, texts: Sequence[str]) -> None:
    """Mark the variables that give an array its size, a template its argument or a case its label."""
    nodes = list(body.walk())
    free = {node.tokens.start for node in nodes if node.kind == "name"}
    free |= {node.key for node in nodes if node.kind == "variable"}
    free |= {node.tokens.stop - 1 for node in nodes if node.kind == "member"}
    needed = {texts[index] for index in body.tokens if index not in free}
    for node in reversed(nodes):
        if node.kind == "variable" and node.type.kind == "int" and node.word in needed:
            node.fixed = node.fixed or (node.parent is not None and "const" in (texts[at] for at in node.parent.tokens))
        if node.kind == "variable" and node.fixed:
            needed |= {used.word for used in node.walk() if used.kind == "name"}
