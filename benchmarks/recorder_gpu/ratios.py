"""Paired measurements, and confidence intervals of their ratios."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

_RESAMPLES = 2000


class Ratio(NamedTuple):
    value: float
    low: float
    high: float
    groups: int
    pairs: int

    def __str__(self) -> str:
        interval = f"{self.low:.3f} to {self.high:.3f}" if self.groups > 1 else "no interval"
        return f"{self.value:.3f} ({interval}; {self.pairs} pairs, {self.groups} processes each)"


class Measurements:
    """A group has one process of each contender, and those are measured once in each turn."""

    def __init__(self) -> None:
        self.values: dict[str, dict[tuple[int, int], float]] = defaultdict(dict)

    def add(self, contender: str, group: int, turn: int, value: float) -> None:
        self.values[contender][group, turn] = value

    def means(self) -> dict[str, float]:
        return {name: float(np.mean([*each.values()])) for name, each in self.values.items()}

    def ratio(self, contender: str, reference: str) -> Ratio | None:
        """Of total times, as a median would hide a cost that comes only now and then.

        The 95 % interval resamples groups and then their turns: two processes of one contender
        differ by more than two turns of one process.
        """
        paired = defaultdict(list)
        references = self.values.get(reference, {})
        for (group, turn), value in self.values.get(contender, {}).items():
            if (group, turn) in references:
                paired[group].append((value, references[group, turn]))
        if not paired:
            return None
        groups = [np.array(pairs) for pairs in paired.values()]
        random = np.random.default_rng(0)
        draws = np.stack([random.choice(g, (_RESAMPLES, len(g))).sum(axis=1) for g in groups])
        shape = (_RESAMPLES, len(groups))
        chosen = random.integers(len(groups), size=shape), random.integers(_RESAMPLES, size=shape)
        totals = draws[chosen].sum(axis=1)
        low, high = np.percentile(totals[:, 0] / totals[:, 1], (2.5, 97.5))
        own, other = np.concatenate(groups).sum(axis=0)
        return Ratio(
            float(own / other), float(low), float(high), len(groups), sum(map(len, groups))
        )

    def rows(self) -> dict[str, list[tuple[int, int, float]]]:
        return {
            name: [(*key, value) for key, value in each.items()]
            for name, each in self.values.items()
        }
