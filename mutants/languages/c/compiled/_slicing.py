"""What one kernel needs of its file, and which of that the host's code needs too."""

from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Sequence

from kernelbite.mutants.languages.c.compiled._declarations import Cutter, Declaration
from kernelbite.mutants.languages.c.parse.tokens import Token, pair_brackets


class Slicer:
    """It goes by names alone, so it may keep more than is needed."""

    def __init__(self, tokens: Sequence[Token]) -> None:
        self._tokens = tokens
        self._texts = [token.text for token in tokens]
        self._declarations = list(Cutter(self._texts, pair_brackets(tokens)).declarations(range(len(tokens))))
        self.kernels = {name for one in self._declarations if one.side == "kernel" for name in one.names}
        stored = [(one.storage, name) for one in self._declarations if one.storage for name in one.names]
        self.constants = {name for _, name in stored if ("variable", name) not in stored}
        """The names of what lies in the device's memory and cannot change."""

    def device_code(self, kernel: str, words: Iterable[str]) -> list[Token]:
        """The kernels of that name, with all that they or `words` name, in their namespaces and among the includes."""
        usable = [one for one in self._declarations if one.side in ("device", "both")]
        roots = [one for one in self._declarations if one.side == "kernel" and kernel in one.names]
        roots += [one for one in usable if self._is_used_unnamed(one)]
        kept = self._reached(roots, words, usable, self._on_device)
        dropped = {at for one in self._declarations for at in one.tokens}.difference(*map(self._on_device, kept))
        return [token for at, token in enumerate(self._tokens) if at not in dropped]

    def host_code(self, named_elsewhere: Callable[[Token], Container[str]] = lambda token: ()) -> list[Token]:
        """With the constants and the functions for both sides that it names.

        `named_elsewhere` gives the words of other sources' host code that can mean what is declared at a token.
        """
        every = [inner for one in self._declarations for inner in one.each()]
        shared = [one for one in every if one.side == "both" or one.storage == "constant"]
        roots = [one for one in every if one.side == "host"]
        roots += [
            one for one in shared if any(name in named_elsewhere(self._tokens[one.tokens[0]]) for name in one.names)
        ]
        return self._tokens_of(self._reached(roots, (), shared, Declaration.own_tokens))

    def variables(self) -> list[Token]:
        """Those on the device that can change, with the constants that give their sizes and first values."""
        roots = [one for one in self._declarations if one.storage == "variable"]
        constants = [one for one in self._declarations if one.side != "host" and not one.is_function]
        return self._tokens_of(self._reached(roots, (), constants, Declaration.own_tokens))

    def _tokens_of(self, declarations: Iterable[Declaration]) -> list[Token]:
        return [self._tokens[at] for at in sorted(set[int]().union(*map(Declaration.own_tokens, declarations)))]

    def _is_used_unnamed(self, declaration: Declaration) -> bool:
        start = declaration.tokens.start
        if self._texts[start : start + 2] == ["using", "namespace"]:
            return True
        return declaration.is_function and "operator" in declaration.names

    def _on_device(self, declaration: Declaration) -> set[int]:
        return set(declaration.tokens).difference(*(one.tokens for one in declaration.each() if one.side == "host"))

    def _reached(
        self,
        roots: Sequence[Declaration],
        words: Iterable[str],
        among: Sequence[Declaration],
        tokens_of: Callable[[Declaration], set[int]],
    ) -> list[Declaration]:
        by_name: dict[str, list[Declaration]] = defaultdict(list)
        for declaration in among:
            for name in declaration.names:
                by_name[name].append(declaration)
        found = list(dict.fromkeys([*roots, *(one for word in words for one in by_name.pop(word, ()))]))
        seen = set(found)
        for declaration in found:
            named = (one for at in tokens_of(declaration) for one in by_name.pop(self._texts[at], ()))
            found += (new := [one for one in dict.fromkeys(named) if one not in seen])
            seen.update(new)
        return found
