"""Tables of the calls that are served. Whatever a table lacks is refused by name."""

import functools
from collections.abc import Callable, Collection
from types import ModuleType
from typing import Any, NoReturn, TypeVar

from kernelbite.devices.virtual.refusal import refusal

Function = TypeVar("Function", bound=Callable[..., Any])


class Calls(dict[str, Any]):
    """Functions and constants, by the names that CuPy gives them."""

    def add(self, function: Function) -> Function:
        self[function.__name__] = function
        return function

    def constant(self, names: str, result: object = None) -> None:
        """Calls that have no work to do here, such as hints, and those that ask for the size of a workspace."""
        for name in names.split():
            self[name] = lambda *args, **kwargs: result

    def numbered(self, prefix: str, names: str, first: int = 0) -> None:
        self.update({prefix + name: number for number, name in enumerate(names.split(), first)})

    def make_up(self, module: ModuleType) -> None:
        """Fill an empty module, in place of a compiled one that cannot be loaded without NVIDIA's library."""

        def lacking(name: str) -> Any:
            if name.startswith(("__", "_pytest")):
                raise AttributeError(name)
            if name.isupper():
                raise refusal(f"{module.__name__}.{name}")
            return refusing(f"{module.__name__}.{name}")

        vars(module).update(self, __getattr__=lacking)

    def replace_in(self, owner: Any, *, harmless: Collection[str] = ()) -> None:
        """Replace every compiled function of a module or class, but for those that never reach the device."""
        for name, value in list(vars(owner).items()):
            compiled = type(value).__name__.endswith(("function_or_method", "cython_function"))
            if name in self:
                setattr(owner, name, self[name])
            elif compiled and name not in harmless and not name.startswith("__"):
                setattr(owner, name, refusing(f"{owner.__name__}.{name}"))


@functools.cache
def refusing(what: str) -> Callable[..., NoReturn]:
    def refuse(*args: object, **kwargs: object) -> NoReturn:
        raise refusal(what)

    refuse.__name__ = what.rpartition(".")[2]
    return refuse
