"""The search, after RegMix and CLIMB: train on some policies, fit a regressor, propose better ones, and repeat."""

from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import compress

import numpy as np

from curation_platform.proxy.candidates import Space, changed, openings
from curation_platform.proxy.profiles import Profile, as_matrix, feature_names
from curation_platform.proxy.regressor import Floats, Regressor
from curation_platform.proxy.runs import ProxyRun
from curation_platform.proxy.settings import ProxySettings
from curation_platform.selection.policy import RANDOM, Policy, prior

_PROPOSALS_A_RUN = 6
_PARENTS = 3
_ALIKE = 0.03  # Profiles nearer than this select much the same documents.


@dataclass
class Search:
    """Its choices follow from the runs' results alone, so after a crash it asks for the same runs again."""

    space: Space
    settings: ProxySettings
    seeds: range
    train: Callable[[str, list[tuple[str, Policy, int]]], list[ProxyRun]]  # A label; roles, policies and seeds.
    profile: Callable[[list[Policy]], list[tuple[Profile, bool]]]  # With whether each fills the budget.
    runs: list[ProxyRun] = field(default_factory=list)
    profiles: dict[str, Profile] = field(default_factory=dict)

    def run(self, suggested: list[Policy]) -> None:
        """Candidates share the first seed. The finalists and the prior then meet on the others."""
        random, default, settings = np.random.default_rng(self.seeds[0]), prior(self.space.signals), self.settings
        anchors = {one.id: (role, one) for role, one in (("random", RANDOM), ("prior", default))}
        self._profile([one for _, one in anchors.values()])
        self.runs += self.train("training proxies", [(*one, seed) for one in anchors.values() for seed in self.seeds])
        first = [*(one for one in suggested if one.signals <= set(self.space.signals)), *openings(self.space)]
        starts = range(0, settings.explored, settings.candidates)
        for number, start in enumerate(starts, 1):
            count = min(settings.candidates, settings.explored - start)
            if number == 1:
                proposals = self._usable([*first, *(changed(default, self.space, random, 5) for _ in range(2 * count))])
            else:
                parents = self._leaders()[:_PARENTS] or [default]
                children = [
                    changed(one, self.space, random, 2) for one in parents * (_PROPOSALS_A_RUN * count // len(parents))
                ]
                proposals = self._ranked(self._usable(children), Regressor.hopeful)
            trials = [("candidate", one, self.seeds[0]) for one in self._unlike(proposals, self._tried())[:count]]
            self.runs += self.train(f"round {number} of {len(starts)}", trials)
        finalists = [one for one in self._leaders() if one.id not in anchors][: settings.finalists]
        self.runs += self.train(
            "confirming the best", [("finalist", one, seed) for one in finalists for seed in self.seeds[1:]]
        )

    def _results(self) -> list[tuple[Policy, float]]:
        return [(run.policy, run.dev_bpb) for run in self.runs if run.seed == self.seeds[0] and run.dev_bpb is not None]

    def _tried(self) -> list[Policy]:
        return [policy for policy, _ in self._results()]

    def _leaders(self) -> list[Policy]:
        """By turns, the best as measured and the best as predicted: a run is noisy, and the regressor smooths."""
        measured = [policy for policy, _ in sorted(self._results(), key=lambda result: result[1])]
        pairs = zip(measured, self._ranked(measured, Regressor.predict), strict=True)
        return list({one.id: one for pair in pairs for one in pair}.values())

    def _usable(self, policies: list[Policy]) -> list[Policy]:
        """Those that are new, and whose filters leave enough to fill the budget."""
        tried = {run.policy.id for run in self.runs}
        new = list({one.id: one for one in policies if one.id not in tried}.values())
        return list(compress(new, self._profile(new)))

    def _profile(self, policies: list[Policy]) -> list[bool]:
        """Records their profiles, and returns whether each fills the budget."""
        found = self.profile(policies)
        self.profiles |= {one.id: profile for one, (profile, _) in zip(policies, found, strict=True)}
        return [fills for _, fills in found]

    def _features(self, policies: list[Policy]) -> Floats:
        return as_matrix([self.profiles[one.id] for one in policies], feature_names(list(self.profiles.values())))

    def _ranked(self, policies: list[Policy], loss: Callable[[Regressor, Floats], Floats]) -> list[Policy]:
        if not (policies and self._results()):
            return policies
        regressor = Regressor(self._features(self._tried()), np.array([value for _, value in self._results()]))
        # Rounded, so that the number of threads behind the regressor's sums decides nothing.
        return [policies[at] for at in np.argsort(loss(regressor, self._features(policies)).round(6), kind="stable")]

    def _unlike(self, proposals: list[Policy], taken: list[Policy]) -> list[Policy]:
        """In their order, without those that would repeat a run."""
        kept: list[Policy] = []
        for one in proposals:
            own, *others = self._features([one, *taken, *kept])
            if all(np.linalg.norm(own - other) > _ALIKE for other in others):
                kept.append(one)
        return kept
