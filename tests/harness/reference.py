"""BM25F by brute force, sharing no code with the extension."""

import math
from collections.abc import Callable, Hashable, Mapping, Sequence

import pytest

TOLERANCE = 1e-9
DEFAULT_DELTA = {"bm25": 0.0, "bm25+": 1.0, "bm25l": 0.5}


class Reference:
    """Scores over `rows`, which maps a key to the texts of the searched fields.

    The default `split` suits text whose words are their own terms, like TextGenerator's.
    """

    def __init__(
        self,
        rows: Mapping[Hashable, Sequence[str | None]],
        split: Callable[[str], list[str]] = str.split,
    ) -> None:
        self._split = split
        analyzed = {key: [split(text or "") for text in texts] for key, texts in rows.items()}
        self._rows = {key: fields for key, fields in analyzed.items() if any(fields)}
        self._average_lengths = [
            sum(map(len, values)) / max(1, sum(map(bool, values)))
            for values in zip(*self._rows.values(), strict=True)
        ]

    def containing(self, term: str) -> list[Hashable]:
        return [key for key, fields in self._rows.items() if any(term in f for f in fields)]

    def scores(
        self,
        query: str,
        k1: float = 1.2,
        b: float | Sequence[float] = 0.75,
        weights: Sequence[float] | None = None,
        variant: str = "bm25",
        delta: float | None = None,
    ) -> dict[Hashable, float]:
        """The score of each row that has any word of `query`."""
        count = len(self._average_lengths)
        field_b = b if isinstance(b, Sequence) else [b] * count
        settings = list(zip(weights or [1] * count, field_b, self._average_lengths, strict=False))
        delta = DEFAULT_DELTA[variant] if delta is None else delta

        scores: dict[Hashable, float] = {}
        for term in self._split(query):
            keys = self.containing(term)
            idf = math.log(1 + (len(self._rows) - len(keys) + 0.5) / (len(keys) + 0.5))
            for key in keys:
                x = sum(
                    weight * words.count(term) / (1 - slope + slope * len(words) / average)
                    for words, (weight, slope, average) in zip(
                        self._rows[key], settings, strict=True
                    )
                    if term in words
                )
                scores[key] = scores.get(key, 0.0) + idf * _saturate(x, k1, variant, delta)
        return scores


def _saturate(x: float, k1: float, variant: str, delta: float) -> float:
    if variant == "bm25l":
        x += delta
    saturated = x if math.isinf(k1) else x * (k1 + 1) / (k1 + x)
    return saturated + delta if variant == "bm25+" else saturated


def assert_top(
    found: Sequence[tuple[Hashable, float]], expected: Mapping[Hashable, float], k: int | None
) -> None:
    """`found` is the best `k` (key, score) pairs of `expected`, best first, ties in any order."""
    keys = [key for key, _ in found]
    scores = [score for _, score in found]
    assert len(set(keys)) == len(keys)
    assert scores == pytest.approx(sorted(expected.values(), reverse=True)[:k], rel=TOLERANCE)
    assert scores == pytest.approx([expected.get(key) for key in keys], rel=TOLERANCE)
