"""Missed mutants, grouped by what would catch them, in the order in which to deal with them."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from kernelbite.core.words import count
from kernelbite.mutants.model.mutant import Place
from kernelbite.mutants.model.verdict import GARBAGE, LAST_BITS, MISSED, OF_ROUNDING, RUINED, UNVARIED, Outcome, Verdict

CAUSES_SHOWN = 12

_UNCHECKED = "Compare the whole output with a reference, within a tolerance that suits its size"
_ANY_INPUT = ""
"""Stands for each cure that names an input."""
LOOSE = "Tighten the tolerance"
COUNT = "Limit how many elements differ"
"""Once tried, these two go on with a place and figures."""
NO_ROOM = "Compare with a more exact reference, or on an input where these lines matter more"
_WIDE = "Add a size or an index past 2^31"
_BOUNDARY = "Add an input that lies exactly on the threshold"
_SAME = "Add an input on which these lines make a difference"
_UNMEASURED = "Add a test that fails on these bugs"
_UNREACHED = "Add a case that runs these lines"
_UNLAUNCHED = "Test the kernels that no test launches"
_RACE = "Add a case with enough threads to race"
NOISE = "Compare bits or ulps, if the last digits matter to you"
_OF_A_LAUNCH = {
    "grid": "Add a size that leaves the last block partly empty, and check the end of the output",
    "launch-axes": "Add a case whose sizes along x and y differ",
    "shared-bytes": "Add a case that needs all of the dynamic shared memory, or ask for less",
}
_WHY = {
    _UNCHECKED: "an output was ruined, and no test noticed",
    _ANY_INPUT: "",
    LOOSE: "an output changed by {}, relative, and no test noticed",
    NO_ROOM: "an output changed by {}, relative, and no tolerance that is safe would notice",
    _WIDE: "no value was too large for 32 bits",
    _BOUNDARY: "the two sides were never equal where it matters",
    **dict.fromkeys(_OF_A_LAUNCH.values(), "the launch was changed, and no test noticed"),
    _SAME: "your tests' inputs give the same output with and without these bugs, or all but the same",
    _UNMEASURED: "what they change was not measured",
    _UNREACHED: "no test reaches them",
    _UNLAUNCHED: "they are built, and never run",
    _RACE: "the output was the same, and no checker saw a race",
    COUNT: "",
    NOISE: "only the rounding changes",
}
"""In the order of their urgency."""
_LIKE_REAL_BUGS = (
    *("output", "input", "guard", "floor", "swap", "nan-count", "infinity", "int32", "mask", "other", "stride"),
    *("first-element", "term", "accumulator", "rounding"),
)
"""Operators whose mutants lead their group, since people write such bugs more often than a wrong sign."""
_LATER = 1.5
"""The turns by which the others wait, unless they have ruined an output."""


@dataclass(frozen=True)
class Cause:
    cure: str
    outcomes: list[Outcome]
    """The most telling first."""

    @property
    def why(self) -> str:
        kind = kind_of(self.cure)
        named = kind == _UNCHECKED and all(one.saw and one.saw[0].endswith(RUINED) for one in self.outcomes)
        if not _WHY[kind] or named or (kind == _WIDE and self.outcomes[0].saw):
            said = Counter(outcome.saw[0] for outcome in self.outcomes if outcome.saw)
            return "; ".join(words for words, _ in said.most_common(2))
        changes = [outcome.change or 0 for outcome in self.outcomes]
        why = _WHY[kind].format(" to ".join(dict.fromkeys(f"{end(changes):.2g}" for end in (min, max))))
        fixed = Counter(words for outcome in self.outcomes for words in outcome.saw if words.endswith(UNVARIED))
        if fixed and kind in (_SAME, _UNREACHED, _BOUNDARY):
            return f"{why}; {fixed.most_common(1)[0][0]}, so try other values"
        return why

    @property
    def size(self) -> str:
        survived = all(outcome.verdict is Verdict.SURVIVED for outcome in self.outcomes)
        return count(len(self.outcomes), "survivor" if survived else "mutant")

    @property
    def places(self) -> list[Place]:
        return [outcome.mutant.place for outcome in self.outcomes]


def cure_of(outcome: Outcome) -> str:
    """For one that was missed. Where no missing input explains it, it goes by what it did to the output."""
    change, operator = outcome.change, "" if outcome.mutant.is_catalogued else outcome.mutant.operator
    if outcome.cure:
        return outcome.cure
    if outcome.verdict is Verdict.NOT_REACHED:
        return _UNREACHED if outcome.launched else _UNLAUNCHED
    if operator in _OF_A_LAUNCH:
        return _OF_A_LAUNCH[operator]
    if not change and (operator == "int32" or outcome.mutant.description.endswith("in 32 bits")):
        return _WIDE
    if operator in ("epsilon", "fmad") or (operator in OF_ROUNDING and (change or 0) <= LAST_BITS):
        return NOISE
    if change:
        slight = _SAME if operator in _LIKE_REAL_BUGS else NOISE  # as a dropped epsilon is, until an input is tiny
        return _UNCHECKED if change >= GARBAGE else LOOSE if change > LAST_BITS else slight
    if change == 0 and outcome.mutant.moves_a_boundary:
        return _BOUNDARY
    return _RACE if operator in ("barrier", "atomic") else _UNMEASURED if change is None else _SAME


def causes(outcomes: Iterable[Outcome]) -> list[Cause]:
    """Of the missed mutants that no baseline lists."""
    groups = defaultdict(list)
    for outcome in outcomes:
        if outcome.verdict in MISSED and not outcome.known:
            groups[cure_of(outcome)].append(outcome)
    found = [Cause(cure, sorted(members, key=_telling)) for cure, members in groups.items()]
    return sorted(
        found, key=lambda one: (_urgency(one.cure), _telling(one.outcomes[0])[0], -len(one.outcomes), one.cure)
    )


def in_turn(groups: Iterable[Cause]) -> list[Outcome]:
    """The first survivor of each cause, then the second, and so on. Races and rounding wait until those are done."""
    ranked = []
    for cause in groups:
        stage = max(_urgency(cause.cure), _urgency(_UNMEASURED))
        for turn, outcome in enumerate(cause.outcomes):
            leads = outcome.mutant.operator in _LIKE_REAL_BUGS or cause.cure == _UNCHECKED
            ranked.append(((outcome.verdict is Verdict.NOT_REACHED, stage, turn + (0 if leads else _LATER)), outcome))
    return [outcome for _, outcome in sorted(ranked, key=lambda pair: pair[0])]


def kind_of(cure: str) -> str:
    return cure if cure in _WHY else next((kind for kind in (LOOSE, COUNT) if cure.startswith(kind)), _ANY_INPUT)


def _urgency(cure: str) -> int:
    return list(_WHY).index(kind_of(cure))


def _telling(outcome: Outcome) -> tuple[int, float, Place]:
    operator, reached = outcome.mutant.operator, outcome.verdict is not Verdict.NOT_REACHED
    rank = _LIKE_REAL_BUGS.index(operator) if reached and operator in _LIKE_REAL_BUGS else len(_LIKE_REAL_BUGS)
    return rank, -(outcome.change or 0), outcome.mutant.place
