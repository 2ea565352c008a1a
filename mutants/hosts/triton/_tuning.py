"""Pinning the autotuner, so that verdicts repeat, and naming the settings that this leaves untried."""

import functools
from typing import Any

from triton.runtime.autotuner import Autotuner

from kernelbite.devices.triton import tuning
from kernelbite.mutants.hosts.host import Connection
from kernelbite.mutants.hosts.triton._ownership import is_users, jit_function


def install(hooks: Connection) -> None:
    tuning.pin()
    run = Autotuner.run

    @functools.wraps(run)
    def noted(tuner: Any, *args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        result, kernel = run(tuner, *args, **kwargs), jit_function(tuner)
        if kernel is not None and is_users(hooks.programs, kernel):
            settings = hooks.programs.settings.setdefault(kernel.__name__, {})
            settings |= dict.fromkeys(map(_words, tuner.configs), False) | settings | {_words(tuner.best_config): True}
        return result

    Autotuner.run = noted


def _words(setting: Any) -> str:
    values = {**setting.kwargs, "num_warps": setting.num_warps, "num_stages": setting.num_stages}
    return ", ".join(f"{name}={value}" for name, value in values.items())
