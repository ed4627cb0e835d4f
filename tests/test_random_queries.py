"""Random query trees: the index, each row on its own, and a brute force all agree."""

import math
from dataclasses import dataclass
from functools import cache
from statistics import fmean

import pytest
from harness import assert_top
from harness.matching import create_texts, found

FIELDS = ("title", "body")
K1, B = 1.2, 0.75


@cache
def distance(a, b):
    """Edits from a to b, where swapping neighbours is one."""
    if not a or not b:
        return len(a) + len(b)
    ways = [distance(a[1:], b) + 1, distance(a, b[1:]) + 1, distance(a[1:], b[1:]) + (a[0] != b[0])]
    if len(a) > 1 and a[:2] == b[:2][::-1]:
        ways.append(distance(a[2:], b[2:]) + 1)
    return min(ways)


@dataclass(frozen=True)
class Term:
    word: str
    typos: int = 0
    prefix: bool = False

    @cache  # noqa: B019
    def worth(self, written):
        """What an occurrence of `written` adds to the term's frequency."""
        ends = range(len(written) + 1) if self.prefix else [len(written)]
        edits = min(distance(self.word, written[:end]) for end in ends)
        return 1 if edits == 0 else 0.5 if edits <= min(self.typos, len(self.word) // 3) else 0


def has_phrase(words, phrase, slop):
    for start in (at for at, word in enumerate(words) if word == phrase[0]):
        rest = iter(words[start : start + len(phrase) + slop])
        if all(word in rest for word in phrase):
            return True
    return False


class BruteForce:
    """Makes random queries, each as SQL and a function from a row to its score, or to None."""

    def __init__(self, rng, vocabulary, rows):
        self.rng, self.vocabulary = rng, vocabulary
        self.rows = {
            key: dict(zip(FIELDS, map(str.split, row), strict=True)) for key, row in rows.items()
        }
        self.average = {
            field: fmean(len(row[field]) for row in self.rows.values() if row[field])
            for field in FIELDS
        }

    def term_scorer(self, term, fields):
        holders = [{word for field in fields for word in row[field]} for row in self.rows.values()]
        admitted = [word for word in self.vocabulary if term.worth(word)]
        df = max((sum(word in words for words in holders) for word in admitted), default=0)
        idf = math.log(1 + (sum(map(bool, holders)) - df + 0.5) / (df + 0.5))

        def score(row):
            x = sum(
                sum(map(term.worth, row[field]))
                / (1 - B + B * len(row[field]) / self.average[field])
                for field in fields
            )
            return idf * x * (K1 + 1) / (K1 + x) if x else None

        return score

    def leaf(self, fields):
        words = self.rng.sample(self.vocabulary, self.rng.randint(1, 3))
        kind = self.rng.choice(["any", "all", "phrase", "prefix"])
        number = self.rng.choice([0, 0, 1, 2])
        terms = [Term(word, 0 if kind == "phrase" else number) for word in words]
        if kind == "prefix":
            words[-1] = words[-1][: self.rng.randint(1, 6)]
            terms[-1] = Term(words[-1], number, prefix=True)
        needed = self.rng.randint(1, len(words)) if kind == "any" else len(words)
        score = at_least(needed, [self.term_scorer(term, fields) for term in terms])
        sql = f"bm25_{kind}('{' '.join(words)}', {f'{needed}, ' * (kind == 'any')}{number})"
        if kind != "phrase":
            return sql, score
        return (
            sql,
            lambda row: (
                score(row) if any(has_phrase(row[f], words, number) for f in fields) else None
            ),
        )

    def query(self, depth, fields=FIELDS):
        kind = self.rng.choice(["and", "or", "or", "not", "boost", "field"])
        if depth == 0 or self.rng.random() < 0.2:
            return self.leaf(fields)
        if kind in ("and", "or"):
            parts = [self.query(depth - 1, fields) for _ in range(self.rng.randint(2, 3))]
            needed = len(parts) if kind == "and" else 1
            sql = ", ".join(sql for sql, _ in parts)
            return f"bm25_{kind}({sql})", at_least(needed, [score for _, score in parts])
        if kind == "field":
            field = self.rng.choice(FIELDS)
            sql, score = self.query(depth - 1, [each for each in fields if each == field])
            return f"bm25_field({sql}, '{field}')", score
        sql, score = self.query(depth - 1, fields)
        if kind == "not":
            return f"bm25_not({sql})", lambda row: 0.0 if score(row) is None else None
        factor = self.rng.choice([0, 0.25, 3])
        return f"bm25_boost({sql}, {factor})", lambda row: (part := score(row)) and factor * part


def at_least(count, scorers):
    def score(row):
        parts = [part for scorer in scorers if (part := scorer(row)) is not None]
        return sum(parts) if len(parts) >= count else None

    return score


def ranked(db, doc, query, parameters, limit):
    """The best rows from the index, which must have the scores that they have on their own."""
    score = f"bm25_score({doc}, {query})"
    matching = f"FROM texts WHERE {doc} @@@ {query}"
    search = f"SELECT id, {score} s {matching} ORDER BY s DESC LIMIT {limit}"
    with db.settings(enable_seqscan="off", enable_sort="off"):
        assert not db.plan(search, parameters).has("Sort"), query
        top = db.rows(search, parameters)
    by_row = db.rows(f"SELECT id, {score}, {doc} @@@ {query} FROM texts", parameters)
    scores = {key: score for key, score, matches in by_row if matches}
    assert [score for _, score in top] == sorted(scores.values(), reverse=True)[:limit], query
    assert all(scores[key] == score for key, score in top), query
    return top


@pytest.mark.parametrize("positions", [True, False])
def test_query_trees_agree_with_brute_force(db, rng, positions):
    vocabulary = sorted({"".join(rng.choices("abcж", k=rng.randint(1, 7))) for _ in range(50)})
    rng.shuffle(vocabulary)
    odds = [1 / rank for rank in range(2, len(vocabulary) + 2)]
    rows = {
        key: [" ".join(rng.choices(vocabulary, odds, k=rng.randrange(most))) for most in (4, 20)]
        for key in range(400)
    }
    # Two segments, one with vacuumed rows, and a few rows that are still in the log.
    db.execute("CREATE TABLE texts (id int, title text, body text)")
    db.load("texts", [(key, *rows[key]) for key in range(300)])
    options = f"language = simple, positions = {positions}"
    db.execute(f"CREATE INDEX ON texts USING bm25 (title, body) WITH ({options})")
    db.load("texts", [(key, *rows[key]) for key in range(300, 380)])
    for key in db.column("DELETE FROM texts WHERE id % 20 = 0 RETURNING id"):
        del rows[key]
    db.execute("VACUUM (INDEX_CLEANUP on) texts")
    db.load("texts", [(key, *rows[key]) for key in range(380, 400)])
    brute_force = BruteForce(rng, vocabulary, rows)
    for _ in range(120):
        query, score = brute_force.query(depth=3)
        expected = {
            key: each for key, row in brute_force.rows.items() if (each := score(row)) is not None
        }
        assert found(db, query, doc="texts") == sorted(expected), query
        limit = rng.choice([1, 10, 400])
        assert_top(ranked(db, "texts", query, None, limit), expected, limit)


@pytest.mark.parametrize("language", ["english", "german", "turkish"])
def test_the_index_agrees_with_each_row_on_any_text(db, rng, language):
    pieces = [
        *"aeä1.-  ßİıﬁ数据库ก้ำ한\u0301\u00ad",
        "the ",
        "runs",
        "wi",
        "fi",
        "c++",
        "new york ",
        "nyc ",
    ]
    syntax = [*pieces, *'()"+*~', " -", " OR ", " AND ", "^2 "]
    texts = ["".join(rng.choices(pieces, k=rng.randrange(30))) for _ in range(300)]
    create_texts(db, texts, language=language, synonyms="s")
    db.execute(
        "INSERT INTO bm25_synonyms VALUES ('s', '{nyc, new york, wi-fi}'), ('s', '{数据, a}')"
    )
    builders = [
        "any(%(q)s)",
        "any(%(q)s, 2, 1)",
        "all(%(q)s)",
        "phrase(%(q)s, 1)",
        "prefix(%(q)s, 1)",
    ]
    matched = 0
    for builder in [*builders, "parse(%(q)s)", "parse(%(q)s, true, 2)"] * 15:
        typed = {
            "q": "".join(rng.choices(syntax if "parse" in builder else pieces, k=rng.randint(1, 9)))
        }
        matched += bool(found(db, f"bm25_{builder}", typed))
        ranked(db, "body", f"bm25_{builder}", typed, 5)
    assert matched > 30
