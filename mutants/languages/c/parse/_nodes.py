"""One cursor to one node. The differences between C and C++ end here."""

import re
from collections.abc import Callable, Sequence
from typing import Any

from kernelbite.mutants.languages.c.parse._libraries import FUNCTIONS, Libraries
from kernelbite.mutants.languages.c.parse.libclang import Unit
from kernelbite.mutants.languages.c.parse.tree import Function, Kind, Node, Role

_SIMPLE: dict[str, Kind] = {
    "COMPOUND_STMT": "block",
    "BREAK_STMT": "break",
    "CONTINUE_STMT": "continue",
    "GOTO_STMT": "goto",
    "INDIRECT_GOTO_STMT": "goto",
}
_HEADED: dict[str, Kind] = {
    "IF_STMT": "if",
    "SWITCH_STMT": "switch",
    "FOR_STMT": "loop",
    "WHILE_STMT": "loop",
    "DO_STMT": "loop",
    "CXX_FOR_RANGE_STMT": "loop",
}
_ASSIGNMENT = re.compile(r"([-+*/%&|^]|<<|>>)?=|\+\+|--")
_STATIC = {"static", "constexpr", "constant", "__constant", "__constant__"}


class NodeReader:
    def __init__(
        self,
        unit: Unit,
        texts: Sequence[str],
        partner: dict[int, int],
        function_of: Callable[[Any], Function | None],
        constant_of: Callable[[Any], Function | None],
    ) -> None:
        self._unit = unit
        self._texts = texts
        self._libraries = Libraries(unit, texts)
        self._partner = partner
        self._function_of = function_of
        self._constant_of = constant_of

    def parameters(self, cursor: Any) -> list[Node]:
        return [self._declared(one) for one in cursor.get_children() if one.kind.name == "PARM_DECL"]

    def fill(self, function: Function, cursor: Any) -> None:
        function.parameters = self.parameters(cursor)
        member = None
        for child in cursor.get_children():
            if child.kind.name == "COMPOUND_STMT":
                for statement in child.get_children():
                    function.body.adopt(self.read(statement, function), "statement")
            elif member is not None and child.kind.is_expression():  # a constructor's initialiser
                field = self._declared(member.referenced)
                field.fixed = True
                field.adopt(self.read(child, function), "value")
                function.body.adopt(field)
            member = child if child.kind.name == "MEMBER_REF" else None

    def _declared(self, cursor: Any) -> Node:
        unit = self._unit
        return Node("variable", unit.tokens(cursor), unit.type(cursor.type), word=cursor.spelling, key=unit.key(cursor))

    def read(self, cursor: Any, function: Function) -> Node | None:
        kind = cursor.kind
        tokens = self._unit.tokens(cursor)
        if not tokens or tokens.start < 0 or tokens.stop > len(self._texts):
            return None
        if self._unit.invocations.get(tokens.start) == tokens.stop and (kind.is_expression() or kind.is_statement()):
            return self._macro(cursor, tokens, function)
        if kind.name == "VAR_DECL" or (kind.name == "UNEXPOSED_DECL" and self._texts[self._unit.token(cursor)] == "["):
            return self._variable(cursor, function)
        if kind.is_expression():
            return self._expression(cursor, kind.name, tokens, function)
        return self._statement(cursor, kind.name, tokens, function) if kind.is_statement() else None

    def _macro(self, cursor: Any, tokens: range, function: Function) -> Node:
        """A header's macro is as closed to us as inline assembly: all that is known is what it names."""
        node = Node("asm", tokens, self._unit.type(cursor.type), word=self._texts[tokens.start], fixed=True)
        for inner in cursor.walk_preorder():
            if inner.kind.name == "DECL_REF_EXPR":
                node.adopt(self._name(inner, Node("expression", tokens, self._unit.type(inner.type)), function))
        return node

    def _children(self, cursor: Any, function: Function) -> list[Node]:
        return [node for child in cursor.get_children() if (node := self.read(child, function))]

    def _variable(self, cursor: Any, function: Function) -> Node:
        node = self._declared(cursor)
        if (initialiser := self._unit.initialiser(cursor)) is not None:
            value = self.read(initialiser, function)
            if value and (value.callee or value.tokens != range(node.key, node.key + 1)):
                node.adopt(value, "value")
                node.fixed = value.tokens.start < node.key
        return node

    def _statement(self, cursor: Any, kind: str, tokens: range, function: Function) -> Node:
        children = self._children(cursor, function)
        if kind in _HEADED:
            return self._headed(Node(_HEADED[kind], tokens, word=self._texts[tokens.start]), children)
        role: Role = "statement"
        node = Node(_SIMPLE.get(kind, "statement"), tokens, word=self._texts[tokens.start])
        if kind == "RETURN_STMT":
            node.kind, role = "return", "value"
        elif "ASM" in kind:
            node.kind, node.word, node.fixed, role = "asm", "", True, ""
        elif kind == "CASE_STMT":
            children = children[-1:]
        elif kind == "DECL_STMT" and children:
            node.fixed = not _STATIC.isdisjoint(self._texts[tokens.start : children[0].key])
            for child in children:
                child.fixed |= node.fixed and child.type.kind != "pointer"
            node.fixed = False
        for child in children:
            node.adopt(child, role)
        return node

    def _headed(self, node: Node, children: list[Node]) -> Node:
        start = node.tokens.start
        opener = self._partner[node.tokens.stop - 1] if node.word == "do" else self._texts.index("(", start)
        head = range(opener, self._partner[opener])
        semicolons, index = [], opener + 1
        while index < head.stop:
            semicolons += [index] if self._texts[index] == ";" else []
            index = max(index, self._partner.get(index, index)) + 1
        declared = {child.key for child in children if child.kind == "variable"}
        for child in children:
            role: Role = "statement"
            if child.tokens.start in head:
                before = sum(semicolon < child.tokens.start for semicolon in semicolons)
                role = "start" if semicolons and not before else "step" if before == 2 else "condition"
                if self._texts[start + 1] == "constexpr":
                    continue
                child.fixed |= child.tokens.start in declared or (node.word == "for" and not semicolons)
            node.adopt(child, role)
        return node

    def _expression(self, cursor: Any, kind: str, tokens: range, function: Function) -> Node | None:
        node = Node("expression", tokens, self._unit.type(cursor.type))
        first = self._texts[tokens.start]
        if kind == "DECL_REF_EXPR":
            return self._name(cursor, node, function)
        if kind == "CALL_EXPR":
            call = self._call(cursor, node, function)
            if call is node and node.origin:
                self._libraries.describe(node, cursor.referenced)
            return call
        if kind in ("LAMBDA_EXPR", "CXX_UNARY_EXPR", "CXX_THIS_EXPR"):
            node.kind = "lambda" if kind == "LAMBDA_EXPR" else "constant" if kind == "CXX_UNARY_EXPR" else "name"
            node.word, node.key = first, function.body.tokens.start
            return node
        children = self._children(cursor, function)
        if len(children) == 1 and (kind == "PAREN_EXPR" or children[0].outer == tokens) and kind != "MEMBER_REF_EXPR":
            children[0].outer, children[0].converted = tokens, node.type
            return children[0]
        if kind == "MEMBER_REF_EXPR":
            return self._member(cursor, node, children)
        if len(tokens) == 1:
            node.kind = "literal" if re.match(r"\.?\d|true$|false$", first) else "constant"
            node.word = first
        elif kind in ("BINARY_OPERATOR", "COMPOUND_ASSIGNMENT_OPERATOR", "UNARY_OPERATOR") and children:
            self._operator(node, children)
        elif kind == "ARRAY_SUBSCRIPT_EXPR":
            self._subscript(
                node, sorted(children, key=lambda child: child.type.kind == "int" and child.type.count == 1)
            )
        elif kind == "CONDITIONAL_OPERATOR":
            node.kind = "choice"
            for child in children:
                node.adopt(child, "branch" if node.children else "condition")
        else:
            if kind == "INIT_LIST_EXPR":
                node.kind = "list"
            elif kind.endswith("CAST_EXPR") and children:
                node.kind, children = "cast", children[-1:]
            elif (
                len(children) == 1
                and self._texts[tokens.stop - 2] in (".", "->")
                and first == self._texts[children[0].outer.start]
            ):
                node.kind, node.word = "lane", self._texts[tokens.stop - 1]
            designated = first in (".", "[")
            for child in children[-1:] if designated else children:
                node.adopt(child, "value" if node.kind == "list" or designated else "")
        return node

    def _name(self, cursor: Any, node: Node, function: Function) -> Node:
        declaration = cursor.referenced
        kind = declaration.kind.name if declaration is not None else ""
        node.kind, node.word = "constant", self._texts[node.tokens.stop - 1]
        if kind in ("VAR_DECL", "PARM_DECL", "UNEXPOSED_DECL"):
            node.kind, node.key = "name", self._unit.key(declaration)
            if kind == "UNEXPOSED_DECL" and node.key >= 0:  # the names in `auto [a, b]` are parts of one variable
                node.key = next((at for at in range(node.key, -1, -1) if self._texts[at] == "["), node.key)
            outside = kind == "VAR_DECL" and node.key not in function.body.tokens
            if outside and (constant := self._constant_of(declaration)):
                function.uses.append(constant)
        elif kind in FUNCTIONS:
            self._use_unseen(declaration, function)
        return node

    def _use_unseen(self, declaration: Any, function: Function) -> None:
        if used := self._function_of(declaration):
            used.opaque = True
            function.uses.append(used)

    def _member(self, cursor: Any, node: Node, children: list[Node]) -> Node:
        declaration = cursor.referenced
        node.kind, node.word = "member", cursor.spelling
        node.key = self._unit.key(declaration) if declaration is not None else -1
        if children and children[0].word != "this":
            base = children[0].type
            base = base.element if base.kind == "pointer" and base.element else base
            node.kind = "lane" if base.kind in ("int", "float") else "member"
            node.adopt(children[0])
        return node

    def _operator(self, node: Node, operands: list[Node]) -> None:
        prefix = len(operands) == 1 and operands[0].outer.start > node.tokens.start
        node.pivot = node.tokens.start if prefix else operands[0].outer.stop
        node.word = self._texts[node.pivot]
        roles: tuple[Role, Role] = ("", "")
        if _ASSIGNMENT.fullmatch(node.word):
            node.kind, roles = "assign", ("target", "value" if node.word == "=" else "")
        elif node.word in ("&&", "||"):
            node.kind, roles = "logical", ("left", "right")
        else:
            node.kind = "unary" if len(operands) == 1 else "binary"
        for operand, role in zip(operands, roles, strict=False):
            node.adopt(operand, role)

    def _subscript(self, node: Node, operands: list[Node]) -> None:
        node.kind = "index"
        node.adopt(operands[0])
        node.adopt(operands[1], "index")

    def _call(self, cursor: Any, node: Node, function: Function) -> Node | None:
        declaration = cursor.referenced
        kind = declaration.kind.name if declaration is not None else ""
        node.kind, node.word = "call", cursor.spelling
        node.callee = self._function_of(declaration) if kind in FUNCTIONS else None
        node.indirect = declaration.is_virtual_method() if kind in FUNCTIONS else _calls_a_pointer(cursor)
        if node.callee:
            function.uses.append(node.callee)
        elif kind in FUNCTIONS:
            node.origin = self._unit.origin(declaration)
            for callback in self._libraries.callbacks(declaration) if node.origin else ():
                self._use_unseen(callback, function)
        arguments = [one for child in cursor.get_arguments() if (one := self.read(child, function))]
        if kind == "CONSTRUCTOR" or not kind:
            arguments = arguments if kind and arguments else self._children(cursor, function)
            if len(arguments) == 1 and arguments[0].outer == node.tokens and not node.callee:
                arguments[0].converted = node.type
                return arguments[0]
            node.kind = "construct"
        elif node.word.startswith("operator") and kind != "CONVERSION_FUNCTION" and arguments:
            if node.word == "operator[]" and len(arguments) == 2:
                self._subscript(node, arguments)
                return node
            if (
                node.word not in ("operator()", "operator->")
                and "operator" not in self._texts[node.tokens.start : node.tokens.stop]
            ):
                self._operator(node, arguments[:1] if node.word in ("operator++", "operator--") else arguments)
                return node
            if kind == "CXX_METHOD":
                node.adopt(arguments.pop(0), "receiver")
        elif kind in ("CXX_METHOD", "CONVERSION_FUNCTION"):
            method = next(cursor.get_children())
            if node.origin and method.kind.name == "UNEXPOSED_EXPR":  # a static method, called on an object
                method = next(method.get_children(), method)
            for receiver in self._children(method, function)[:1] if method.kind.name == "MEMBER_REF_EXPR" else ():
                if receiver.outer == node.tokens and not node.callee:
                    receiver.converted = node.type
                    return receiver
                node.adopt(receiver, "receiver")
        if self._texts[node.tokens.stop - 1] == ")":
            node.pivot = self._partner[node.tokens.stop - 1] - 1
        for argument in arguments:
            if argument.tokens.start in node.tokens:  # not a default
                node.adopt(argument, "argument")
        return node


def _calls_a_pointer(call: Any) -> bool:
    called: Any = next(call.get_children(), None)
    if called is None:
        return False
    given = called.type.get_canonical()  # a parameter that is declared as a function keeps that type
    return "FUNCTIONPROTO" in (given.kind.name, given.get_pointee().kind.name)
