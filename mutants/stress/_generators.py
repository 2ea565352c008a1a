"""Seeing each array that the random generators of NumPy, torch and CuPy return."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from kernelbite.mutants.stress._wrapping import on_import, wrap

Drawing = Callable[..., Any]
"""Called with the name of the call, the function that draws, and its arguments."""

# Permutations, choices and probability vectors are left alone: their structure is what the test asks for.
_OF_NUMPY = (
    *("random", "random_sample", "ranf", "sample", "rand", "randn", "uniform", "normal", "standard_normal"),
    *("integers", "randint", "lognormal", "exponential", "standard_exponential", "gamma", "standard_gamma", "beta"),
    *("laplace", "logistic", "gumbel", "chisquare", "standard_t", "standard_cauchy", "rayleigh", "triangular"),
    *("weibull", "pareto", "poisson", "multivariate_normal"),
)
_OF_TORCH = ("rand", "randn", "randint", "normal", "rand_like", "randn_like", "randint_like")
_OF_TENSORS = ("uniform_", "normal_", "log_normal_", "exponential_", "cauchy_", "random_")
_OF_INITIALISERS = (
    *("uniform_", "normal_", "trunc_normal_"),
    *("xavier_uniform_", "xavier_normal_", "kaiming_uniform_", "kaiming_normal_"),
)


def install(drawing: Drawing) -> None:
    def functions(names: tuple[str, ...], holder: Any) -> None:
        for name in names:
            wrap(holder, name, functools.partial(drawing, f"{holder.__name__}.{name}"))

    def like_numpy(module: Any) -> None:
        functions(_OF_NUMPY, module)
        base = module.Generator
        module.Generator, module.RandomState = _watched(base, drawing), _watched(module.RandomState, drawing)

        def default_rng(original: Callable[..., Any], seed: Any = None) -> Any:
            made = original(seed)
            if made is seed or type(made) is not base:
                return made
            return module.Generator(made._generator if hasattr(made, "_generator") else made.bit_generator)

        wrap(module, "default_rng", default_rng)

    def torch(module: Any) -> None:
        functions(_OF_TORCH, module)
        functions(_OF_TENSORS, module.Tensor)
        functions(_OF_INITIALISERS, module.nn.init)
        functions(("make_tensor",), module.testing)

    like_numpy(np.random)
    on_import("cupy", lambda cupy: like_numpy(cupy.random))
    on_import("cupy.testing", functools.partial(functions, ("shaped_random",)))
    on_import("torch", torch)


def _watched(base: type, drawing: Drawing) -> type:
    """A subclass, since the class is compiled. Whatever is of the one is of the other."""

    class Alike(type):
        def __instancecheck__(cls, instance: object) -> bool:
            return cls.__subclasscheck__(type(instance))

        def __subclasscheck__(cls, other: type) -> bool:
            return issubclass(other, base) if cls is watched else super().__subclasscheck__(other)

    def method(name: str) -> Callable[..., Any]:
        def draw(self: Any, /, *args: Any, **kwargs: Any) -> Any:
            bound = getattr(super(watched, self), name, None) or self.__getattr__(name)
            return drawing(f"{base.__name__}.{name}", bound, *args, **kwargs)

        return draw

    methods = {name: method(name) for name in _OF_NUMPY if hasattr(base, name) or hasattr(base, "__getattr__")}
    watched: Any = Alike(base.__name__, (base,), {**methods, "__module__": base.__module__})
    return watched  # type: ignore[no-any-return]
