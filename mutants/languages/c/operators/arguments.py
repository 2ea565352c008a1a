"""The operators that misuse what a function is given: `input`, `first-element`, `output` and `swap`."""

import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping

from kernelbite.mutants.languages.c.emit.rewrite import Edit
from kernelbite.mutants.languages.c.hazards.risks import Risk
from kernelbite.mutants.languages.c.operators.candidates import Candidate, Context, Joint
from kernelbite.mutants.languages.c.parse import built_ins
from kernelbite.mutants.languages.c.parse.tree import Function, Node
from kernelbite.mutants.languages.hints import STRIDE

_NEUTRAL = {"*": 1, "/": 1, "%": 1, "+": 0, "-": 0}
_LITERALS = {"float": "{}.0f", "double": "{}.0", "int": "{}"}
_HALVES = re.compile(r"__half|__nv_bfloat16|(c10|at)::(Half|BFloat16)")
_STEP = re.compile(rf"{STRIDE.pattern}|dilat|step", re.IGNORECASE)
_COMMUTATIVE = ("+", "*", "==", "!=", "&", "|", "^")
_COMMUTATIVE_CALL = re.compile(r"f?(min|max)f?|hypotf?|dot|__[fd](add|mul)_r[nzud]")


def inputs(context: Context, function: Function) -> Iterator[Joint]:
    """Each is read as what leaves a product or a sum as it was."""
    for name, loads in _by_pointer(context, function, is_load).items():
        if all(_is_number(load) and not load.has_effects for load in loads):
            value = _neutral(context, function, loads[0]) or 0
            yield _replaced(context, function, loads, value, f"{name} ignored: read as all {value}")
    for uses in context.once(uses_in, function).values():
        first = uses[0]
        if is_scalar_input(context, function, first) and all(map(is_read, uses)):
            value = _neutral(context, function, first) or 0
            if first.type.kind == "float" or (_STEP.search(first.word) if value else _only_shifts(uses)):
                yield _replaced(context, function, uses, value, f"{first.word} ignored: read as {value}")


def first_elements(context: Context, function: Function) -> Iterator[Joint]:
    for name, loads in _by_pointer(context, function, is_load).items():
        indices = [load.children[1] for load in loads if load.kind == "index" and load.children[1].type.kind == "int"]
        if moving := [index for index in indices if not (index.is_constant or index.has_effects)]:
            words = f"{name} read only at index 0"
            yield Joint.of([Candidate("first-element", one, one.tokens, ("0",), words, Risk.MEMORY) for one in moving])


def outputs(context: Context, function: Function) -> Iterator[Joint]:
    for name, stores in _by_pointer(context, function, _is_store).items():
        words, risk = f"{name} never stored", context.risks.of_dropping
        yield Joint.of([Candidate("output", one, one.tokens, ("(void)0",), words, risk(one)) for one in stores])


def swaps(context: Context, function: Function) -> Iterator[Joint]:
    """Each parameter with the next of its type. In a function that is no kernel, only integers."""
    alike, uses = defaultdict(list), context.once(uses_in, function)
    for one in function.parameters:
        if one.word and one.type.kind in (("int", "float", "pointer") if function.launch_names else ("int",)):
            alike[one.type].append(one)
    body = context.texts[function.body.tokens.start : function.body.tokens.stop]
    named = Counter(word for before, word in itertools.pairwise(body) if before not in (".", "->"))
    for first, second in (pair for group in alike.values() for pair in itertools.pairwise(group)):
        other = {first.key: second, second.key: first}
        found = [*uses.get(first.key, ()), *uses.get(second.key, ())]
        if not found or _is_symmetric(found, other):
            continue
        words, reach = f"{first.word} and {second.word} swapped", max(map(context.risks.of_value, found))
        typed = [Edit(range(key, key + 1), (one.word,)) for key, one in other.items()]
        if len(found) == named[first.word] + named[second.word]:
            edits = [(use, use.tokens, (other[use.key].word,)) for use in found]
        else:  # a name is declared again, or used where the tree does not show it
            edits = [(function.body, range(key, key + 1), (one.word,)) for key, one in other.items()]
            reach = Risk.MEMORY
        yield Joint([Candidate("swap", *edit, words, reach) for edit in edits], typed)


def uses_in(context: Context, function: Function) -> dict[int, list[Node]]:
    """By the variable's key."""
    found = defaultdict(list)
    for node in function.body.walk():
        if node.kind == "name":
            found[node.key].append(node)
    return found


def is_read(node: Node) -> bool:
    """Only its value is taken, so another may stand in its place."""
    parent = node.parent
    if parent is None or node.lent or node.role in ("target", "receiver") or node.nearest(_is_closed):
        return False
    if parent.kind in ("member", "lane") or (parent.kind, parent.word) == ("unary", "&") or parent.type.reference:
        return False
    return not (parent.callee and any(one.type.reference for one in parent.callee.parameters))


def is_load(context: Context, node: Node) -> bool:
    is_element = node.kind == "index" or ((node.kind, node.word) == ("unary", "*") and not node.callee)
    whole = next(one for one in node.lineage() if not (one.parent and one.parent.kind in ("member", "lane")))
    is_value = is_element and node.type.kind not in ("pointer", "array") and whole.type.kind != "array"
    return is_value and is_read(whole) and "host" in context.aliases.traits(node)


def is_scalar_input(context: Context, function: Function, node: Node) -> bool:
    """A kernel's parameter, or a float that a library's wrapping hands to the user's snippet."""
    if node.kind != "name" or not function.launch_names or not _is_number(node):
        return False
    handed = node.key in context.borrowed and node.type.kind == "float"
    return handed or any(one.key == node.key for one in function.parameters)


def _is_closed(node: Node) -> bool:
    return node.kind == "asm"


def _is_store(context: Context, node: Node) -> bool:
    if node.role != "statement" or not node.children:
        return False
    if node.kind == "assign":
        return node.type.kind != "pointer" and "host" in context.aliases.traits(node.children[0])
    stores = node.kind == "call" and (built_ins.ATOMIC.fullmatch(node.word) or node.word.startswith("vstore"))
    return bool(stores) and "host" in context.aliases.target(_accessed(node)).traits


def _accessed(node: Node) -> Node:
    return node.children[-1 if node.word.startswith("vstore") else 0]


def _by_pointer(context: Context, function: Function, test: Callable[[Context, Node], bool]) -> dict[str, list[Node]]:
    """The user's nodes that pass, by the variable or field that leads to their buffer. None lies inside another."""
    found: dict[str, list[Node]] = defaultdict(list)
    for node in function.body.walk():
        if test(context, node) and node.tokens.stop - 1 not in context.borrowed:
            inner = list(_accessed(node).walk())
            pointers = (
                one for one in inner if one.kind in ("name", "member") and one.type.kind in ("pointer", "array")
            )
            if named := next(itertools.chain(pointers, (one for one in inner if one.kind == "name")), None):
                others = found[named.word]
                others += [node] if not (others and node.tokens.start in others[-1].tokens) else []
    return found


def _is_number(node: Node) -> bool:
    given = node.type
    is_half = given.kind == "record" and _HALVES.fullmatch(given.name)
    return bool(is_half) or (given.kind in ("int", "float") and given.count == 1 and not given.name.endswith("1"))


def _only_shifts(uses: list[Node]) -> bool:
    """An offset or a padding, and no size: it is added somewhere, and never divided by or compared with."""
    words = {use.parent.word.rstrip("=") or "=" for use in uses if use.parent}
    return bool(words & {"+", "-"}) and words.isdisjoint(("/", "%", "<", ">"))


def _neutral(context: Context, function: Function, node: Node, follow: bool = True) -> int | None:
    """1 if its first use in arithmetic is as a factor, and 0 if as a term."""
    parent = node.parent
    assert parent
    if parent.kind in ("binary", "assign") and parent.word.rstrip("=") in _NEUTRAL:
        return _NEUTRAL[parent.word[0]]
    converts = parent.kind in ("call", "construct") and len(parent.children) == 1 and _is_number(parent)
    if converts or parent.kind == "cast" or node.role == "branch":
        return _neutral(context, function, parent, follow)
    if parent.word in ("fma", "fmaf", "mad") or re.fullmatch(r"__[fdh]mul(_r[nzud])?", parent.word):
        return int(node in parent.children[:2])
    if follow and node.role == "value" and parent.kind in ("variable", "assign"):
        key = parent.key if parent.kind == "variable" else parent.children[0].key
        later = (_neutral(context, function, use, False) for use in context.once(uses_in, function).get(key, ()))
        return next((value for value in later if value is not None), None)
    return None


def _replaced(context: Context, function: Function, nodes: list[Node], value: int, words: str) -> Joint:
    def edit(node: Node) -> Candidate:
        name = node.type.name.removeprefix("const ")
        parts: tuple[str | range, ...] = (_LITERALS.get(name, f"({name}){{}}").format(value),)
        if function.template and node.type.kind == "record":  # a half may have no unary plus
            parts = (f"[](auto like) {{ return decltype(like)({value}); }}(", node.tokens, ")")
        elif function.template:  # one text for all of its instances
            parts = ("(decltype(+", node.tokens, f")){value}")
        return Candidate("input", node, node.tokens, parts, words, context.risks.of_value(node))

    return Joint.of(list(map(edit, nodes)))


def _is_symmetric(uses: list[Node], other: Mapping[int, Node]) -> bool:
    """As in `a[i] * b[i]`, which is the same with the two swapped."""
    wholes = {next(one for one in use.lineage() if one.parent is None or one.role == "statement") for use in uses}
    return all(_form(whole, {}) == _form(whole, other) for whole in wholes)


def _form(node: Node, other: Mapping[int, Node]) -> Hashable:
    word = other[node.key].word if node.kind == "name" and node.key in other else node.word
    parts = [hash(_form(child, other)) for child in node.children]
    commutes = node.word in _COMMUTATIVE if node.kind == "binary" else _COMMUTATIVE_CALL.fullmatch(node.word)
    return node.kind, word, tuple(sorted(parts) if commutes else parts)
