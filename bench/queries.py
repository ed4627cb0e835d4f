"""Sets of queries, which a seed draws from a file of questions and from the corpus.

Odd and even seeds draw from different halves of both, so one can tune on the odd ones and report
on the even ones.
"""

import random
import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice

from .corpus import Corpus

WORD = re.compile(r"[^\W_]+")
ATTEMPTS = 100_000


@dataclass(frozen=True)
class Query:
    text: str
    # The words less Postgres's stop words, for engines that would otherwise search for those.
    keywords: tuple[str, ...]
    # Queries with the same label are also reported as a group.
    label: str = ""


@dataclass(frozen=True)
class Queries:
    """Draws from the first `rows` passages, so that what it finds there is in the table."""

    corpus: Corpus
    rows: int
    real_questions: list[str]
    stop_words: frozenset[str]
    seed: int
    count: int

    def questions(self) -> list[Query]:
        def question(rng: random.Random) -> str:
            return self.real_questions[self._pick(rng, len(self.real_questions))]

        return self._draw("questions", question)

    def short(self) -> list[Query]:
        return self._draw("short", lambda rng: self._run(rng, self._words(rng), 2, 7))

    def long(self) -> list[Query]:
        return self._draw("long", lambda rng: self._run(rng, self._words(rng), 15, 40))

    def keywords(self) -> list[Query]:
        return self._draw("keywords", lambda rng: self._run(rng, self._keywords(rng), 2, 3))

    def phrases(self) -> list[Query]:
        def without_stop_words(rng: random.Random) -> str:
            phrase = self._phrase(rng)
            return phrase if self.stop_words.isdisjoint(phrase.split()) else ""

        return self._draw("phrases", without_stop_words)

    def free_phrases(self) -> list[Query]:
        return self._draw("free phrases", self._phrase)

    def common_words(self) -> list[Query]:
        rng = random.Random(self.seed)
        counts = Counter(word for _ in range(5000) for word in set(self._keywords(rng)))
        commonest = sorted(counts, key=lambda word: (-counts[word], word))[:20]
        return [self._query(word) for word in commonest]

    def keystrokes(self) -> list[Query]:
        """Every state of the search box while keyword queries are typed, from the second letter."""

        def states() -> Iterator[Query]:
            for query in self.keywords():
                for length in range(2, len(query.text) + 1):
                    *finished, last = words = query.text[:length].split(" ")
                    if last:
                        place = "later word" if finished else "first word"
                        letters = str(len(last)) if len(last) < 5 else "5 or more"
                        yield Query(" ".join(words), tuple(words), f"{place}, letters: {letters}")

        return list(islice(states(), 2 * self.count))

    def typos(self) -> list[Query]:
        """The short queries, with two letters of the longest word swapped."""

        def mistype(query: Query) -> Query:
            word = max(query.keywords, key=len)
            middle = max(len(word) // 2 - 1, 0)
            wrong = word[:middle] + word[middle : middle + 2][::-1] + word[middle + 2 :]
            return self._query(" ".join(wrong if w == word else w for w in query.text.split()))

        return [mistype(query) for query in self.short()]

    def _draw(self, name: str, attempt: Callable[[random.Random], str]) -> list[Query]:
        rng = random.Random(f"{self.seed} {name}")
        attempts = (self._query(attempt(rng)) for _ in range(ATTEMPTS))
        return list(islice((query for query in attempts if query.keywords), self.count))

    def _query(self, text: str) -> Query:
        words = WORD.findall(text.lower())
        return Query(text, tuple(word for word in words if word not in self.stop_words))

    def _body(self, rng: random.Random) -> str:
        return self.corpus.body(self._pick(rng, self.rows)).lower()

    def _pick(self, rng: random.Random, count: int) -> int:
        return rng.choice(range(self.seed % 2, count, 2) or range(count))

    def _words(self, rng: random.Random) -> list[str]:
        return WORD.findall(self._body(rng))

    def _keywords(self, rng: random.Random) -> list[str]:
        """Only words that stand alone, since the engines split `a.b` and `a-b` differently."""
        words = self._body(rng).split()
        return [word for word in words if word.isalpha() and word not in self.stop_words]

    def _phrase(self, rng: random.Random) -> str:
        phrase = self._run(rng, self._body(rng).split(), 2, 3)
        return phrase if phrase.replace(" ", "").isalpha() else ""

    @staticmethod
    def _run(rng: random.Random, words: list[str], shortest: int, longest: int) -> str:
        length = rng.randint(shortest, longest)
        if length > len(words):
            return ""
        start = rng.randint(0, len(words) - length)
        return " ".join(words[start : start + length])
