"""A table's partitions or children are searched as one."""

import pytest
from harness import assert_top, raises
from harness.searching import TOP, Posts, analysing_no_text, fetches, same_without_indexes

LEVELS = """PARTITION BY RANGE (id);
    CREATE TABLE small PARTITION OF posts FOR VALUES FROM (0) TO (30);
    CREATE TABLE unused PARTITION OF posts FOR VALUES FROM (MINVALUE) TO (0);
    CREATE TABLE large PARTITION OF posts FOR VALUES FROM (30) TO (MAXVALUE) PARTITION BY HASH (id);
    CREATE TABLE even PARTITION OF large FOR VALUES WITH (MODULUS 2, REMAINDER 0);
    CREATE TABLE odd (stars int, gone int, body text, tenant int, title varchar, id int NOT NULL);
    ALTER TABLE odd DROP gone;
    ALTER TABLE large ATTACH PARTITION odd FOR VALUES WITH (MODULUS 2, REMAINDER 1)"""


@pytest.fixture
def search(text):
    return {"q": f"{text.vocabulary[1]} {text.vocabulary[40]}", "k": 10}


def test_partitions_are_merged_by_rank_and_share_statistics(db, text, search):
    scores = Posts(db, text).create(4000, "(body, tenant)", LEVELS).reference().scores(search["q"])
    assert_top(db.rows(TOP, search), scores, 10)
    assert db.plan(TOP, search).has("Merge Append") and fetches(db, TOP, search) <= 13
    pruned = TOP.replace("WHERE", "WHERE id < 30 AND")
    assert_top(db.rows(pruned, search), {key: s for key, s in scores.items() if key < 30}, 10)
    with analysing_no_text(db):
        best = "SELECT max(bm25_score(body, %(q)s) + 0 * stars) FROM posts WHERE body @@@ %(q)s"
        assert db.value(f"{best} AND id >= 30", search) in map(pytest.approx, scores.values())
    db.execute("VACUUM posts")
    facets = "SELECT tenant, count(*) FROM posts WHERE body @@@ %(q)s GROUP BY 1 ORDER BY 1"
    assert sum(count for _, count in same_without_indexes(db, facets, search)) == len(scores)
    assert fetches(db, facets, search, "Count") == 0


def test_a_detached_partition_leaves_the_statistics(db, text, search):
    posts = Posts(db, text).create(300, "(body)", LEVELS)
    db.execute(TOP, search, prepare=True)
    db.execute("ALTER TABLE posts DETACH PARTITION small")
    posts.rows = {key: row for key, row in posts.rows.items() if key >= 30}
    found = db.execute(TOP, search, prepare=True).fetchall()
    assert_top(found, posts.reference().scores(search["q"]), 10)


def test_a_partition_in_another_language_is_named(db, text, search):
    Posts(db, text).create(300, "(body)", LEVELS)
    db.execute("ALTER INDEX odd_body_idx SET (language = 'german'); REINDEX TABLE odd")
    with raises("55000", "odd_body_idx"):
        db.execute(TOP, search)


@pytest.mark.parametrize("indexed", [("posts", "child"), ("child",)])
def test_inheritance(db, text, search, indexed):
    posts = Posts(db, text).create(1500)
    db.execute(f"""DROP INDEX posts_search; CREATE TABLE child (more int) INHERITS (posts);
        WITH moved AS (DELETE FROM posts WHERE id > {500 * ("posts" in indexed)} RETURNING *)
        INSERT INTO child TABLE moved""")
    for table in indexed:
        db.execute(f"CREATE INDEX ON {table} USING bm25 (body); ANALYZE {table}")
    assert_top(db.rows(TOP, search), posts.reference().scores(search["q"]), 10)
    assert fetches(db, TOP, search) <= 11


def test_five_hundred_partitions(db, text, search):
    parts = (
        f"CREATE TABLE part{n} PARTITION OF posts FOR VALUES FROM ({n * 2 + 1}) TO ({n * 2 + 3})"
        for n in range(500)
    )
    posts = Posts(db, text).create(1000, "(body)", ";".join(["PARTITION BY RANGE (id)", *parts]))
    assert_top(db.rows(TOP, search), posts.reference().scores(search["q"]), 10)
