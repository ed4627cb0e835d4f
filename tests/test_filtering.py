"""Filters beside a search, and counts of its matches."""

import collections

import pytest
from harness import assert_top, require_icu
from harness.searching import Posts, analysing_no_text, fetches, same_without_indexes, scans

FILTERED = """SELECT id, bm25_score(body, '{0}') s FROM posts WHERE body @@@ '{0}' AND {1}
    ORDER BY s DESC, id LIMIT 10"""


@pytest.fixture
def word(text):
    return text.vocabulary[0]


def bitmap_runs(db, sql):
    nodes = db.plan(sql, analyze=True).nodes("Bitmap Index Scan")
    return sum(node["Actual Loops"] for node in nodes)


def test_a_filter_column_costs_no_fetches(db, text, word):
    scores = Posts(db, text).create(5000, "(body, tenant)").reference().scores(word)
    for condition, tenants in [("tenant = 7", [7]), ("(tenant < 2 OR tenant = 9)", [0, 1, 9])]:
        sql = FILTERED.format(word, condition)
        assert_top(db.rows(sql), {key: s for key, s in scores.items() if key % 50 in tenants}, 10)
        assert fetches(db, sql.replace(", id LIMIT", " LIMIT")) == 10


def test_another_index_is_read_only_when_it_pays(db, text, word):
    Posts(db, text).create(10_000)
    db.execute("CREATE INDEX ON posts (tenant); CREATE INDEX ON posts (stars)")
    for condition, runs in [("tenant = 7", 1), ("(tenant = 7 OR id = 1)", 2), ("tenant < 30", 0)]:
        sql = FILTERED.format(word, condition)
        same_without_indexes(db, sql)
        assert fetches(db, sql) < 60 and bitmap_runs(db, sql) == runs


def test_a_filter_that_rejects_the_best_rows_turns_to_its_index(db, text, word):
    Posts(db, text).create(10_000)
    db.execute(f"UPDATE posts SET stars = (bm25_score(body, '{word}') * 1000)::int")
    db.execute("VACUUM FULL ANALYZE posts")
    db.execute("CREATE INDEX ON posts (stars)")
    low = db.value("SELECT percentile_disc(0.3) WITHIN GROUP (ORDER BY stars) FROM posts")
    sql = FILTERED.format(word, f"stars <= {low}")
    same_without_indexes(db, sql)
    assert fetches(db, sql) < 1000 and bitmap_runs(db, sql) == 1


def test_a_match_or_another_index(db, text):
    Posts(db, text).create(10_000)
    sql = f"SELECT id FROM posts WHERE body @@@ '{text.vocabulary[300]}' OR id IN (5, 6) ORDER BY 1"
    assert fetches(db, sql, kind="Match") == len(same_without_indexes(db, sql))


def test_a_filter_follows_its_collation(db):
    require_icu(db)
    db.execute("""
        CREATE COLLATION blind (provider = icu, locale = 'und-u-ks-level2', deterministic = false);
        CREATE TABLE t (body text, tag text COLLATE blind);
        INSERT INTO t SELECT 'fox', unnest('{a, A, b, B, c}'::text[]);
        CREATE INDEX ON t USING bm25 (body, tag bm25_keyword_ops); SET enable_seqscan = off""")
    count = "SELECT count(*) FROM t WHERE body @@@ 'fox'"
    assert [db.value(f"{count} AND tag {test}") for test in ("= 'A'", "< 'C'")] == [2, 4]
    assert sorted(db.column(f"{count} GROUP BY tag")) == [1, 2, 2]


def test_an_indexed_expression_is_not_taken_for_another(db, text, word):
    Posts(db, text).create(1000, "(body, abs(tenant - stars))")
    for condition, in_index in [("abs(tenant - stars) = 3", True), ("tenant - stars = 3", False)]:
        sql = FILTERED.format(word, condition)
        same_without_indexes(db, sql)
        assert ["Filter" not in scan for scan in scans(db, sql)] == [in_index]


def test_counts_and_facets_fetch_only_from_changed_pages(db, connect, text, word):
    matches = Posts(db, text).create(5000, "(body, tenant)").reference().containing(word)
    db.execute("VACUUM posts")
    count = f"SELECT count(*) FROM posts WHERE body @@@ '{word}'"
    facets = f"SELECT tenant, count(*) FROM posts WHERE body @@@ '{word}' AND tenant < 9 GROUP BY 1"

    def check(session, matches):
        with analysing_no_text(session):
            assert session.value(count) == len(matches)
            tenants = collections.Counter(key % 50 for key in matches if key % 50 < 9)
            assert dict(session.rows(facets)) == tenants
        return fetches(session, count, kind="Count") + fetches(session, facets, kind="Count")

    assert check(db, matches) == 0
    earlier = connect()
    earlier.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
    db.execute("DELETE FROM posts WHERE id <= 100")
    assert 0 < check(db, [key for key in matches if key > 100]) < 250
    assert 0 < check(earlier, matches) < 250


def test_a_count_is_right_if_vacuum_runs_after_its_view_was_taken(db, connect, text, word):
    matches = Posts(db, text).create(2000).reference().containing(word)
    db.execute("DELETE FROM posts WHERE id <= 1000")
    with db.transaction():
        db.execute(f"""DECLARE c CURSOR FOR SELECT (SELECT count(*) FROM posts WHERE body @@@ q)
            FROM unnest(ARRAY['absent', '{word}']) q""")
        assert db.value("FETCH c") == 0
        connect().execute("VACUUM posts")
        assert db.value("FETCH c") == sum(key > 1000 for key in matches)
