"""Writing a test that puts a kernel, or a Python function, under a ready-made suite."""

import ast
import json
import re
from pathlib import Path
from typing import Any, NamedTuple

from kernelbite.conformance import specs
from kernelbite.core.errors import InputError
from kernelbite.core.files import write_whole
from kernelbite.mutants.scaffold._draft import building, place_of, template
from kernelbite.mutants.scaffold._launches import launches
from kernelbite.mutants.scaffold.wishes import Build
from kernelbite.mutants.scaffold.writer import kernel_in, new_test, run_module, text_of

_TEMPLATE = "spec_test.py.jinja"
_PROBER = "kernelbite.mutants.scaffold.prober"


class Written(NamedTuple):
    test: Path
    advice: str
    device: str | None = None


def scaffold_spec(
    spec: str, file: Path | None, name: str | None, out: Path | None, device: str | None, build: Build
) -> Written:
    if spec not in specs.__all__:
        raise InputError(f"there is no spec named {spec!r}; there are {', '.join(specs.__all__)}")
    if file is None and name is not None:
        raise InputError("--kernel picks a kernel or a function from a file, and no file is given")
    if build != Build() and (file is None or file.suffix == ".py"):
        raise InputError("-D and -I are for a .cl or .cu file")
    test = new_test(out, spec)
    fields: dict[str, Any] = {"spec": spec, "title": f"`{name or spec}`", "language": None, "path": None}
    fields |= {"signature": ", ".join(getattr(specs, spec).spec.parameters), "dtype": "float32", "arrays": "numpy"}
    if file is None:
        content, written = (
            template(_TEMPLATE).render(fields),
            Written(test, "It fails until `subject` calls your code.", device),
        )
    elif file.suffix == ".py":
        name, arrays = _function_in(file, name, spec)
        content = template(_TEMPLATE).render(
            fields | {"name": name, "title": f"`{name}`", "path": place_of(file, test), "arrays": arrays}
        )
        written = Written(test, f"It calls {name}({fields['signature']}) on {arrays} arrays.", device)
    else:
        content, written = _for_a_kernel(fields, file, name, test, device, build)
    try:
        write_whole(test, content.encode())
    except OSError as error:
        raise InputError(f"cannot write {test}: {error.strerror}") from None
    return written


def _for_a_kernel(
    fields: dict[str, Any], file: Path, name: str | None, test: Path, wanted: str | None, build: Build
) -> tuple[str, Written]:
    (kernel, device, checker), spec = kernel_in(file, name, wanted, build), fields["spec"]
    fields = fields | building(kernel, file, test) | {"title": f"`{kernel.name}`"}
    fields |= {"language": checker.language, "arrays": "cupy" if kernel.cuda else "numpy"}
    arguments = getattr(specs, spec).spec.parameters
    guesses = launches(spec, arguments, kernel.name, kernel.parameters, cuda=kernel.cuda, dynamic=kernel.dynamic)
    drafts = [template(_TEMPLATE).render(fields | {"dtype": dtype, "lines": lines}) for dtype, lines in guesses]
    objection, answer = run_module(_PROBER, json.dumps(drafts).encode(), test, checker)
    if objection:
        raise InputError(
            f"{kernel.name} runs cleanly in none of the launches that were guessed. In the first:\n  {objection}"
        )
    best, passed = json.loads(answer)
    how = (
        "passes the first cases"
        if passed
        else "fails some of the first cases, as did every guess: check it, and the kernel"
    )
    return drafts[best], Written(test, " ".join([f"Its launch is a guess, which {how}.", *kernel.notes]), device.spec)


def _function_in(file: Path, name: str | None, spec: str) -> tuple[str, str]:
    """Its name, and the library whose arrays it seems to take. The file is not run."""
    try:
        tree = ast.parse(text_of(file))
    except (SyntaxError, ValueError) as error:
        raise InputError(f"{file} is not valid Python: {error}") from None
    names = [node.name for node in tree.body if isinstance(node, ast.FunctionDef)]
    name = name or (names[0] if len(names) == 1 else spec)
    if name not in names:
        raise InputError(
            f"{file} defines {', '.join(names)}; --kernel picks one" if names else f"{file} defines no function"
        )
    imports = " ".join(ast.unparse(node) for node in ast.walk(tree) if isinstance(node, ast.Import | ast.ImportFrom))
    return name, next((library for library in ("torch", "cupy") if re.search(rf"\b{library}\b", imports)), "numpy")
