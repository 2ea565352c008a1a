"""Macro expansion that keeps each token's path, which libclang's source ranges lose."""

from collections.abc import Sequence
from dataclasses import dataclass

from kernelbite.mutants._sites.lexer import Span, Token, is_name, shared_depth


@dataclass(frozen=True)
class Macro:
    parameters: tuple[str, ...] | None
    variadic: bool
    body: tuple[Token, ...]


class Macros(dict[str, Macro]):
    def define(self, line: Sequence[Token]) -> None:
        """Take in what follows `#define`."""
        name, body = line[0], line[1:]
        if not is_name(name.text):
            raise name.error(f"`{name.text}` cannot name a macro")
        parameters, variadic = None, False
        if body and body[0].text == "(" and not body[0].spaced:
            close = next((index for index, token in enumerate(body) if token.text == ")"), None)
            if close is None:
                raise name.error(f"the parameters of {name.text} are never closed")
            variadic = body[close - 1].text == "..."
            parameters = tuple(token.text for token in body[1:close] if is_name(token.text))
            if variadic and not is_name(body[close - 2].text):
                parameters += ("__VA_ARGS__",)
            body = body[close + 1 :]
        if body:
            whole = body[0].path[0].through(body[-1].path[0])
            for token in body:
                token.path[0].definition = (name.text, whole)
                token.path[0].parameter = token.text in (parameters or ())
        self[name.text] = Macro(parameters, variadic, tuple(body))

    def expand(self, tokens: Sequence[Token]) -> list[Token]:
        done: list[Token] = []
        waiting = list(reversed(tokens))
        while waiting:
            name = waiting.pop()
            macro = self.get(name.text)
            if macro is None or name.text in name.hidden:
                done.append(name)
            elif macro.parameters is None:
                waiting += reversed(self._invoke(macro, name, name, {}))
            elif waiting and waiting[-1].text == "(":
                arguments, close = _take_arguments(macro, name, waiting)
                waiting += reversed(self._invoke(macro, name, close, arguments))
            else:
                done.append(name)
        return done

    def _invoke(self, macro: Macro, name: Token, close: Token, arguments: dict[str, list[Token]]) -> list[Token]:
        depth = shared_depth(name, close)
        path = (*name.path[:depth], name.path[depth].through(close.path[depth]))
        hidden = (name.hidden & close.hidden) | {name.text}
        body = _without_options(macro.body, bool(arguments.get("__VA_ARGS__")))
        result: list[Token] = []
        previous: list[Token] = []
        for index, token in enumerate(body):
            before = body[index - 1].text if index else ""
            after = body[index + 1].text if index + 1 < len(body) else ""
            here: tuple[Span, ...] = (*path, token.path[0])
            if token.text == "##" or (token.text == "#" and after in arguments):
                continue
            if token.text not in arguments:
                new = [Token(token.text, here, token.spaced, hidden)]
            elif before == "#":
                new = [Token(_quoted(arguments[token.text]), here)]
            else:
                given = arguments[token.text] if "##" in (before, after) else self.expand(arguments[token.text])
                new = [
                    Token(one.text, here + (one.path[depth:] or one.path[-1:]), one.spaced, one.hidden | hidden)
                    for one in given
                ]
            if before == "##" and previous:
                if previous[-1].text == "," and macro.variadic:
                    if not new:
                        result.pop()
                elif new:
                    new[0] = Token(result.pop().text + new[0].text, here, True, hidden)
            result += new
            previous = new or (previous if before == "##" else [])
        return result


def _take_arguments(macro: Macro, name: Token, waiting: list[Token]) -> tuple[dict[str, list[Token]], Token]:
    parameters = macro.parameters or ()
    arguments: list[list[Token]] = [[]]
    waiting.pop()
    depth = 0
    while waiting:
        token = waiting.pop()
        if token.text == ")" and depth == 0:
            if macro.variadic and len(arguments) == len(parameters) - 1:
                arguments.append([])
            if len(arguments) != len(parameters) and (parameters or arguments != [[]]):
                raise name.error(f"the macro {name.text} takes {len(parameters)} arguments, not {len(arguments)}")
            return dict(zip(parameters, arguments, strict=False)), token
        depth += (token.text == "(") - (token.text == ")")
        if token.text == "," and depth == 0 and not (macro.variadic and len(arguments) == len(parameters)):
            arguments.append([])
        else:
            arguments[-1].append(token)
    raise name.error(f"the arguments of the macro {name.text} are never closed")


def _without_options(body: Sequence[Token], wanted: bool) -> list[Token]:
    """`body` with each `__VA_OPT__(...)` kept or left out."""
    result = []
    depth = 0
    for index, token in enumerate(body):
        if depth or (index and body[index - 1].text == "__VA_OPT__"):
            inside = depth > 0
            depth += (token.text == "(") - (token.text == ")")
            if wanted and inside and depth:
                result.append(token)
        elif token.text != "__VA_OPT__":
            result.append(token)
    return result


def _quoted(tokens: Sequence[Token]) -> str:
    text = "".join(" " * token.spaced + token.text for token in tokens).strip()
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'
