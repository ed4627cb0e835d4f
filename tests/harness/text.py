"""Random text that a seed reproduces."""

import itertools
import os
import random

SEED = int(os.environ.get("SEED", "1"))

_SYLLABLES = [consonant + vowel for consonant in "dfglmnrst" for vowel in "aiou"]
# No English suffix or stop word ends in these, so each word is its own term.
_ENDINGS = "bkpvz"


class TextGenerator:
    """Made-up words with Zipf's distribution: `vocabulary[0]` is the most common."""

    def __init__(self, rng: random.Random, size: int = 2000) -> None:
        self._rng = rng
        words = ["".join(p) for p in itertools.product(_SYLLABLES, _SYLLABLES, _ENDINGS)]
        self.vocabulary = rng.sample(words, size)
        self._cumulative = list(itertools.accumulate(1 / rank for rank in range(1, size + 1)))

    def words(self, least: int, most: int | None = None) -> str:
        count = self._rng.randint(least, most or least)
        return " ".join(self._rng.choices(self.vocabulary, cum_weights=self._cumulative, k=count))

    def query(self) -> str:
        return self.words(1, 5)

    def documents(self, count: int, first_id: int = 1) -> list[tuple[int, str | None, str]]:
        """(id, title, body) rows. A few titles are NULL, and a few bodies empty or long."""
        return [
            (
                number,
                self.words(1, 6) if self._rng.random() < 0.95 else None,
                self.words(0, 400 if self._rng.random() < 0.03 else 40),
            )
            for number in range(first_id, first_id + count)
        ]
