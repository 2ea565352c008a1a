"""Whether an OpenCL program reads and writes only the buffers that a launch hands it, wherever they lie."""

from collections.abc import Iterable, Sequence

from kernelbite.mutants.languages.c.parse.tree import Function, Node

_UNCHANGING = {"const", "constant", "__constant"}


def is_contained(functions: Iterable[Function], texts: Sequence[str]) -> bool:
    return not any(
        _handles_an_address(node) or _outlives_a_launch(node, function, texts)
        for function in functions
        for node in function.body.walk()
    )


def _handles_an_address(node: Node) -> bool:
    """It takes a pointer out of memory, or goes between a pointer and a number. Assembly may do either."""
    if node.kind == "asm":
        return not node.word
    if node.type.kind == "pointer" and (node.kind in ("index", "member") or (node.kind, node.word) == ("unary", "*")):
        return True
    wanted = node.parent.type if node.parent and node.parent.kind == "cast" else node.converted
    if node.type.kind == "int":
        return wanted.kind == "pointer" and not node.is_constant
    return node.type.kind in ("pointer", "array") and wanted.kind == "int" and wanted.bits > 8


def _outlives_a_launch(node: Node, function: Function, texts: Sequence[str]) -> bool:
    """It declares a variable that one launch can leave for the next, as OpenCL 2 allows."""
    if node.kind != "variable":
        return False
    start = next((at for at in range(node.key, 0, -1) if texts[at - 1] in (";", "{", "}")), 0)
    words = set(texts[start : node.key])
    lasting = node.key == function.name_token or not words.isdisjoint(("static", "extern"))
    return lasting and (node.type.kind == "pointer" or _UNCHANGING.isdisjoint(words))
