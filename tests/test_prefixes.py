"""Prefixes that thousands of words begin with, in a table large enough for them to be pooled."""

import math
from collections import Counter

from harness import Reference, assert_top
from harness.matching import create_texts
from harness.searching import scans

ROWS = 70_000
TOP = """SELECT id, bm25_score(body, bm25_prefix(%(q)s)) AS score FROM texts
    WHERE body @@@ bm25_prefix(%(q)s) ORDER BY score DESC LIMIT 30"""


def expected_scores(texts, prefix):
    """All the completions are one term, with the df of the commonest."""

    def split(text):
        return ["*" if word.startswith(prefix) else word for word in text.split()]

    def idf(df):
        return math.log(1 + (len(texts) - df + 0.5) / (df + 0.5))

    dfs = Counter(word for text in texts.values() for word in set(text.split()))
    commonest = max(df for word, df in dfs.items() if word.startswith(prefix))
    scores = Reference({key: [text] for key, text in texts.items()}, split).scores(prefix)
    return {key: score / idf(len(scores)) * idf(commonest) for key, score in scores.items()}


def test_completions_score_as_one_term_through_writes(db, rng):
    def word():
        number = rng.randrange(6000) if rng.random() < 0.99 else 1
        return rng.choice("pqqr") + str(number)

    def check():
        texts = dict(db.rows("SELECT id, body FROM texts"))
        for prefix in ("p", "q2"):
            expected = expected_scores(texts, prefix)
            assert_top(db.rows(TOP, {"q": prefix}), expected, 30)
            count = "SELECT count(*) FROM texts WHERE body @@@ bm25_prefix(%s)"
            assert db.value(count, [prefix]) == len(expected)

    create_texts(db, [" ".join(word() for _ in range(rng.randint(1, 6))) for _ in range(ROWS)])
    (scan,) = scans(db, TOP, {"q": "p"})
    assert scan["Posting Blocks"] < 1000, "6000 words have a block each, unless they are pooled"
    check()

    # A pooled word overtakes the commonest, and then loses its first rows.
    db.load("texts", ((ROWS + key, "p77 q22") for key in range(1, 1500)))
    check()
    db.execute("DELETE FROM texts WHERE id % 7 = 0 OR body LIKE 'p1 %'")
    db.execute("VACUUM texts")
    check()
    db.execute("SELECT bm25_optimize('texts_search'), bm25_check('texts_search')")
    check()
