"""The manual's recipe for hybrid search, against real pgvector."""

import math
import re
from collections import Counter

import pytest
from harness import ROOT, Reference

PAGE = ROOT / "docs/relevance.md"


def test_the_recipe_fuses_the_rankings_of_both_indexes(db, rng, text):
    if not db.rows("SELECT 1 FROM pg_available_extensions WHERE name = 'vector'"):
        pytest.skip("pgvector is not installed")
    # Lengths differ, so that no two scores are equal.
    word = text.vocabulary[0]
    bodies = {key: f"{word} " * rng.randint(1, 9) + "pad " * key for key in range(1, 301)}
    # On a circle, where an HNSW graph finds the exact neighbours.
    angles = {key: rng.uniform(0, 3) for key in bodies}

    def vector(angle):
        return str([math.cos(angle), math.sin(angle)] + [0] * 382)

    db.execute("CREATE TABLE articles (id int PRIMARY KEY, body text)")
    db.execute("CREATE INDEX articles_search ON articles USING bm25 (body)")
    (recipe,) = re.findall(
        r"```sql ignore\n(CREATE EXTENSION vector.*?)```", PAGE.read_text(), re.S
    )
    db.execute(recipe)
    db.load("articles", [(key, body, vector(angles[key])) for key, body in bodies.items()])
    db.execute("ANALYZE articles; SET enable_seqscan = off")

    scores = Reference({key: [body] for key, body in bodies.items()}).scores(word)
    fused = Counter()
    for ranking in (sorted(scores, key=scores.get, reverse=True), sorted(angles, key=angles.get)):
        fused.update({key: 1 / (60 + rank) for rank, key in enumerate(ranking[:40], 1)})
    expected = sorted(fused, key=lambda key: (-fused[key], key))[:10]

    search = f"EXECUTE hybrid ('{word}', '{vector(-0.5)}')"
    found = db.rows(search)
    assert [key for key, _ in found] == expected
    assert [float(score) for _, score in found] == pytest.approx([fused[key] for key in expected])
    assert db.plan(search).uses("articles_search")
    assert db.plan(search).uses("articles_embedding")
