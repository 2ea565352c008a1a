"""Entering mutants in the rewrite: their edits, their arms of the switch, and their probes."""

import dataclasses
from collections import Counter
from collections.abc import Collection, Sequence

from kernelbite.mutants.languages import state
from kernelbite.mutants.languages.c.emit.anchors import Anchors
from kernelbite.mutants.languages.c.emit.rewrite import Change, Edit, Rewrite
from kernelbite.mutants.languages.c.hazards.risks import Risk
from kernelbite.mutants.languages.c.operators.candidates import Candidate, Setting
from kernelbite.mutants.languages.c.parse.tree import Function
from kernelbite.mutants.languages.program import Site
from kernelbite.mutants.model.mutant import Mutant

_MOST_ARMS = 1000
"""In one kernel. The time to compile a switch grows faster than its square, so further mutants are compiled singly."""


class Planter:
    def __init__(self, rewrite: Rewrite, group_calls: set[str]) -> None:
        self._rewrite = rewrite
        self._anchors = Anchors(rewrite, group_calls)
        self.rare: Collection[str] = ()
        """The operators whose mutants stay out of the switch."""
        self._arms: Counter[str] = Counter()
        self._switchable: set[str] = set()
        self._sites: list[tuple[int, Site]] = []

    def plant(self, mutant: Mutant, former_id: str, kernels: frozenset[str], candidates: Sequence[Candidate]) -> None:
        edits = {candidate.tokens: Edit(candidate.tokens, candidate.parts) for candidate in reversed(candidates)}
        needed = dict.fromkeys(helper for candidate in candidates for helper in candidate.helpers)
        self._rewrite.changes[mutant.id] = Change(list(edits.values()), needed)
        fit = [candidate for candidate in candidates if not (candidate.singly or mutant.operator in self.rare)]
        anchors = [anchor for candidate in fit if (anchor := self._anchors.switch(candidate.node))]
        if len(anchors) == len(candidates) and all(self._arms[name] + len(anchors) <= _MOST_ARMS for name in kernels):
            self._arms.update(dict.fromkeys(kernels, len(anchors)))
            self._switchable.add(mutant.id)
            for anchor in anchors:
                anchor.mutants[mutant.id] = None
        probes = {self._anchors.probe(candidate.node) for candidate in candidates}
        probed = () if None in probes else tuple(sorted(probe for probe in probes if probe is not None))
        reach = max(candidate.reach for candidate in candidates)
        site = Site(mutant, kernels, probed, None, reach > Risk.VALUES, reach == Risk.MEMORY, former_id)
        self._sites.append((min(candidate.tokens.start for candidate in candidates), site))

    def plant_setting(self, mutant: Mutant, former_id: str, kernel: Function, setting: Setting) -> None:
        self._rewrite.changes[mutant.id] = setting.change
        risky, memory = setting.reach > Risk.VALUES, setting.reach == Risk.MEMORY
        site = Site(mutant, frozenset(kernel.launch_names), (), None, risky, memory, former_id)
        self._sites.append((kernel.name_token, site))

    def number(self) -> None:
        """Once all are planted, give each that can be switched its value of the switch."""
        self._rewrite.words = state.PROBES + self._anchors.probes
        switched = [mutant for mutant in self.sites() if mutant in self._switchable]
        self._rewrite.numbers = {mutant: number for number, mutant in enumerate(switched, 1)}

    def sites(self) -> dict[str, Site]:
        """In source order, with the numbers and probes that the rewrite has now."""
        alive = {anchor.probe for anchor in self._rewrite.anchors.values()}
        return {
            site.mutant.id: dataclasses.replace(
                site,
                number=self._rewrite.numbers.get(site.mutant.id),
                probes=site.probes if alive.issuperset(site.probes) else (),
            )
            for _, site in sorted(self._sites, key=lambda pair: pair[0])
        }
