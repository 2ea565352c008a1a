"""`python -m kernelbite.mutants.scaffold.search PLAN OUT`: find a guess that runs cleanly under the checker.

Both files hold a pickle: a `Plan`, and the guess with what the user must be told of it.
"""

import bisect
import pickle
import sys
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kernelbite.conformance.compare.arrays import to_numpy
from kernelbite.mutants.scaffold._draft import END_OF_BUILD, Plan, draft
from kernelbite.mutants.scaffold._guesses import Guess, fixed_grid, tamer
from kernelbite.mutants.scaffold.recorder import open_device, run_case
from kernelbite.mutants.scaffold.wishes import EVERY_BUFFER

_MOST_BLOCKS = 128

Arrays = dict[str, NDArray[Any]]


class _Objection(Exception):
    pass


class _Run(NamedTuple):
    before: Arrays
    after: Arrays

    def changed(self, name: str) -> NDArray[np.bool_]:
        return np.asarray(self.after[name] != self.before.get(name, 0))

    @property
    def written(self) -> NDArray[np.float64]:
        return np.concatenate([array[self.changed(name)].astype(float) for name, array in self.after.items()])

    @property
    def waste(self) -> float:
        """The share of what was written that tells nothing."""
        return float(np.mean(~np.isfinite(self.written))) if self.written.any() else 1

    def starts(self, other: "_Run") -> bool:
        """Its outputs are the other's, or their first parts."""
        return all(np.array_equal(x, other.after[name][: x.size], equal_nan=True) for name, x in self.after.items())


class _Search:
    def __init__(self, plan: Plan, file: str) -> None:
        self._plan, self._names = plan, {"__file__": file}
        self._is_blind = False
        """Oclgrind stops reporting after some faults, so from the first on it can vouch for no new guess."""
        exec(self._draft(plan.guesses[0])[0], self._names)

    def _draft(self, guess: Guess) -> tuple[str, str, str]:
        return draft(self._plan.kernel, self._plan.arguments, guess, self._plan.build).partition(END_OF_BUILD)

    def run(self, guess: Guess) -> _Run:
        """Its last case."""
        names: dict[str, Any] = dict(self._names)
        try:
            exec("".join(self._draft(guess)[1:]), names)
            inputs, outputs = run_case(names["subject"], names["CASES"][-1])
        except Exception as error:  # whatever the user's kernel and its library make of a guess
            self._is_blind = not self._plan.kernel.cuda
            raise _Objection(error) from None
        before = dict(zip(guess.fills, map(to_numpy, inputs), strict=True))
        return _Run(before, dict(zip(guess.outputs, outputs, strict=True)))

    def attempt(self, guess: Guess) -> _Run | None:
        try:
            return None if self._is_blind else self.run(guess)
        except _Objection:
            return None

    def first(self) -> Guess:
        """The first of whose outputs most are finite, or else the best."""
        objections, found = [], list[tuple[float, Guess]]()
        for guess in self._plan.guesses:
            try:
                for variant in tamer(guess, self._plan.arguments, self._plan.wishes):
                    if not (run := self.run(variant)).written.size:
                        raise _Objection("it writes nothing")
                    if not np.isfinite(run.written).any():
                        objections.append("all that it writes is NaN or infinite")
                        continue
                    found.append((run.waste, variant))
                    if not run.waste:
                        break
            except _Objection as objection:
                objections.append(str(objection))
            if any(waste < 0.5 for waste, _ in found):
                break
        if not found:
            raise _Objection(objections[0])
        return min(found, key=lambda one: one[0])[1]

    def with_enough_blocks(self, guess: Guess) -> Guess:
        """So that the kernel's own guard ends the work, if it has one."""
        wider, run = guess, self.run(guess)
        while wider.groups[0] <= _MOST_BLOCKS:
            doubled = replace(wider, groups=(2 * wider.groups[0], *wider.groups[1:]))
            if (more := self.attempt(doubled)) is None or more.waste > run.waste:
                break
            if more.starts(run):
                return wider
            wider, run = doubled, more
        return guess

    def tightened(self, guess: Guess) -> Guess:
        """Memory with room to spare hides an index that is off by one."""
        wishes, whole = self._plan.wishes, self.run(guess)

        def least(most: int, changed: Callable[[int], Guess]) -> Guess:
            def is_enough(size: int) -> bool:
                return (run := self.attempt(changed(size))) is not None and run.starts(whole)

            return changed(bisect.bisect_left(range(most), True, lo=1, key=is_enough))

        for one in self._plan.arguments:
            if one.is_buffer and not one.length and wishes.lengths.keys().isdisjoint((one.name, EVERY_BUFFER)):
                guess = least(guess.lengths[one.name], _resizing(guess, one.name))
        if guess.shared and wishes.shared is None:
            guess = least(guess.shared, lambda size: replace(guess, shared=size))
        return guess

    def with_roles(self, guess: Guess) -> Guess:
        """An output is what the kernel changes. It is an input too if what it held before makes a difference."""
        whole = self.run(guess)
        guess = replace(guess, outputs=tuple(name for name in guess.outputs if whole.changed(name).any()))
        read = {one.name for one in self._plan.kernel.parameters if one.read and not self._plan.kernel.cuda}

        def writes_the_same(other: Guess) -> bool:
            if (run := self.attempt(other)) is None:
                return False
            pairs = ((x[whole.changed(one)], whole.after[one][whole.changed(one)]) for one, x in run.after.items())
            return all(np.array_equal(*pair, equal_nan=True) for pair in pairs)

        for name in (name for name in guess.outputs if name not in (*read, *self._plan.wishes.fills)):
            blank = replace(guess, fills={other: fill for other, fill in guess.fills.items() if other != name})
            # Zeros alone would not tell `x = max(x, 0)` from `x = 0`.
            if writes_the_same(blank) and writes_the_same(replace(guess, fills=guess.fills | {name: "5:9"})):
                guess = blank
        return guess

    def settled(self) -> tuple[Guess, list[str]]:
        kernel, guess = self._plan.kernel, self.first()
        if kernel.cuda:
            if not (self._plan.wishes.groups or fixed_grid(kernel)):
                guess = self.with_enough_blocks(guess)
            guess = self.tightened(guess)
        guess = self.with_roles(guess)
        run = self.run(guess)
        notes = _notes(guess, run)
        gaps = self.attempt(replace(guess, gaps=True))
        if gaps is None:
            notes.append("There is no case with NaN in the inputs, since none was seen to run cleanly.")
        elif any(np.isnan(array).any() for array in gaps.before.values()):
            guess, count = replace(guess, gaps=True), sum(np.isnan(array).sum() for array in gaps.after.values())
            notes.append(f"The case `gaps` has NaN in its inputs on purpose, and records {count:,} in its outputs.")
        return guess, notes


def _resizing(guess: Guess, name: str) -> Callable[[int], Guess]:
    return lambda size: replace(guess, lengths=guess.lengths | {name: size})


def _notes(guess: Guess, run: _Run) -> list[str]:
    notes = []
    for name, array in run.after.items():
        if count := np.count_nonzero(~np.isfinite(array)):
            notes.append(
                f"{count:,} of the {array.size:,} values recorded for {name} are NaN or infinite. "
                "If that is not meant, --fill NAME=LOW:HIGH and --set NAME=VALUE give other inputs."
            )
        elif not array.any():
            notes.append(f"Only zeros are recorded for {name}. --fill NAME=LOW:HIGH gives other inputs.")
    if blank := [name for name in guess.outputs if name not in guess.fills]:
        notes.append(f"Outputs that start as zeros, which the kernel only overwrites: {', '.join(blank)}.")
    if zeros := [name for name, array in run.before.items() if not array.any()]:
        notes.append(f"Inputs that hold only zeros: {', '.join(zeros)}. --fill NAME=LOW:HIGH gives other values.")
    return notes


if __name__ == "__main__":
    try:
        open_device()
        answer = _Search(pickle.loads(Path(sys.argv[1]).read_bytes()), sys.argv[1]).settled()
    except Exception as error:  # whatever the user's kernel and its library make of a guess
        print(error)
        sys.exit(1)
    Path(sys.argv[2]).write_bytes(pickle.dumps(answer))
