"""Open-set search: how often a stranger is matched, and the score that keeps that rare.

Each query is searched twice: as it is, for its best true match, and with its own person taken out
of the gallery, as a stranger. A gallery's size is counted in people.
"""

from bisect import bisect_left
from dataclasses import dataclass
from math import ceil
from typing import Any

import numpy as np
import torch

from scnet.data.protocol import Retrieval
from scnet.errors import UserError
from scnet.evaluation.ranking import Similarities, deciding_setting, rows_of_group

CONFIDENCE = 0.95
KEPT = 2048
"""A stranger's best scores that are kept, one for each person of the gallery."""
LEAST_ALARMS = 3
"""A rate is shown only if it is at least this many of the validation people."""


@dataclass(frozen=True)
class OpenSet:
    people: np.ndarray
    """(Q,) the number of each query's person."""
    true: np.ndarray
    """(Q,) its best true match's score, or -inf where it has none."""
    others: np.ndarray
    """(Q, K) the best scores of other people, falling."""
    gallery: int
    """How many other people each query was compared with."""

    @classmethod
    def of(cls, similarities: Similarities, split: Retrieval) -> "OpenSet":
        wanted, offered = split.labels["identity"]
        setting = deciding_setting([name for name, (n, _) in split.answerable().items() if n])
        group, count = split.group_of(setting), int(max(wanted.max(), offered.max())) + 1
        size = max(len(np.unique(offered[group.gallery])) - 1, 1)
        found: list[list[np.ndarray]] = []
        for own, rows in rows_of_group(similarities, split, group):
            true = np.take_along_axis(rows.numpy(), own.columns, 1)
            owners = torch.from_numpy(offered[group.gallery]).expand_as(rows)
            best = torch.full((len(rows), count), -torch.inf).scatter_reduce_(
                1, owners, rows, "amax"
            )
            best[torch.arange(len(rows)), torch.from_numpy(wanted[own.queries])] = -torch.inf
            others = best.topk(min(KEPT, size)).values.numpy()
            found.append(
                [wanted[own.queries], np.where(own.matches[setting], true, -np.inf).max(1), others]
            )
        people, true, others = map(np.concatenate, zip(*found, strict=True))
        return cls(people, true, others, size)

    def alarms(self, score: float, gallery: int) -> np.ndarray:
        """(Q,): each stranger's chance of a match at `score` or more, in a gallery of that size.

        For a smaller gallery this is exact. A larger one is taken as that many smaller ones, and
        the people whom a stranger has not met yet as alike for all strangers.
        """
        above = (self.others >= score).sum(1)
        if gallery > self.gallery:
            share = (above > 0).mean()
            return 1 - (above == 0) * (1 - share) ** (gallery / self.gallery - 1)
        drawn = np.arange(gallery)
        counts, places = np.unique(above, return_inverse=True)
        return 1 - np.prod((1 - counts[:, None] / (self.gallery - drawn)).clip(0), axis=1)[places]

    def threshold(self, rate: float, gallery: int) -> float:
        """The lowest score at which no more than `rate` of strangers raise a false alarm."""
        scores = np.unique(self.others[np.isfinite(self.others)])
        place = bisect_left(
            range(len(scores)), True, key=lambda n: self.alarms(scores[n], gallery).mean() <= rate
        )
        return float(np.nextafter(scores[max(place - 1, 0)], np.float32(2)))

    def interval(self, values: np.ndarray, people: np.ndarray) -> tuple[float, float]:
        """Of a rate, by Jeffreys' method. A person's queries go together, and so count as fewer."""
        from scipy.stats import beta

        rate, (_, owner, sizes) = (
            values.mean(),
            np.unique(people, return_inverse=True, return_counts=True),
        )
        variance = np.square(np.bincount(owner, values) - rate * sizes).sum() / len(values) ** 2
        count = (
            np.clip(rate * (1 - rate) / variance, len(sizes), len(values))
            if variance
            else len(sizes)
        )
        count /= 2  # a false alarm is a pair of people, and each is often the other's
        low, high = beta.interval(CONFIDENCE, rate * count + 0.5, (1 - rate) * count + 0.5)
        return float(low * (rate > 0)), float(high)

    def curve(self) -> dict[str, list[float]]:
        """At each false-alarm rate that the data can show, the share of people found first."""
        rates = [
            r
            for r in (0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5)
            if r * len(self.true) >= 1
        ]
        scores = [self.threshold(rate, self.gallery) for rate in rates]
        matched = np.isfinite(self.true)
        first = self.true[matched] > self.others[matched, 0]
        found = [float((first & (self.true[matched] >= score)).mean()) for score in scores]
        return {"false_alarms": rates, "score": scores, "found": found}

    def histograms(self) -> dict[str, list[float]]:
        edges = np.linspace(-1, 1, 101)
        counts: dict[str, Any] = {
            name: np.histogram(scores[np.isfinite(scores)].clip(-1, 1), edges)[0].tolist()
            for name, scores in (("true_matches", self.true), ("strangers", self.others[:, 0]))
        }
        return {"edges": edges.round(2).tolist(), **counts}

    def calibrate(self, rate: float, gallery: int | None) -> dict[str, object]:
        """What `scnet calibrate` prints."""
        gallery, people = self.gallery if gallery is None else gallery, len(np.unique(self.people))
        if not (0 < rate < 1 and gallery >= 1):
            raise UserError(
                "`--false-alarms` must be between 0 and 1, and the gallery hold somebody."
            )
        times = max(1.0, gallery / self.gallery)
        if (1 - (1 - rate) ** (1 / times)) * people < LEAST_ALARMS:
            least = ceil(1000 * (1 - (1 - min(LEAST_ALARMS / people, 1)) ** times)) / 1000
            remedy = f"Ask for {least:g} or more, or validate" if least < 1 else "Validate"
            raise UserError(
                f"{people:,} validation people are too few to show {rate:.2%} false alarms in a "
                f"gallery of {gallery:,} people. {remedy} on more people."
            )
        score, matched = self.threshold(rate, gallery), np.isfinite(self.true)
        measured = self.alarms(score, min(gallery, self.gallery))
        low, high = (1 - (1 - end) ** times for end in self.interval(measured, self.people))
        lost = self.true[matched] < score
        return {
            "min_score": ceil(score * 1e6) / 1e6,
            "gallery_people": gallery,
            "validation_people": people,
            "false_alarms": float(self.alarms(score, gallery).mean()),
            "false_alarms_interval": [low, high],
            "matches_lost": float(lost.mean()),
            "matches_lost_interval": self.interval(lost.astype(float), self.people[matched]),
        }
