"""After an error, clang drops or blanks whatever depends on it, and says no more. This finds where it has."""

from collections.abc import Sequence
from typing import Any

from kernelbite.mutants.languages.c.parse.libclang import Unit


def first_loss(unit: Unit, function: Any, texts: Sequence[str]) -> int | None:
    """A token of `function` that is missing from its tree, or has no type there."""
    waiting = list(function.get_children())[::-1]
    if unit.is_invalid(function):
        return unit.token(function)
    while waiting:
        cursor = waiting.pop()
        kind, tokens = cursor.kind, unit.tokens(cursor)
        # A generic lambda has no types until it is called, and is then a function of its own.
        if kind.name == "LAMBDA_EXPR" or not unit.is_ours(cursor):
            continue
        if unit.is_invalid(cursor) or (kind.is_expression() and cursor.type.spelling == "<dependent type>"):
            return tokens.start
        children = list(cursor.get_children())
        if kind.name == "IF_STMT" and texts[tokens.start + 1] == "constexpr":  # the branch not taken is left empty
            children = [child for child in children if child.kind.name != "COMPOUND_STMT" or any(child.get_children())]
        if kind.name == "COMPOUND_STMT":
            kept = {index for child in children for index in unit.tokens(child)}
            for index in tokens[1:-1]:
                if index not in kept and texts[index] != ";" and not texts[index].startswith("#"):
                    return index
        waiting += reversed(children)
    return None
