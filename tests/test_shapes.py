"""Match and score give one answer anywhere in SQL, and the index stays at work."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import assert_top, raises, wait_until
from harness.searching import (
    EAGER_WORKERS,
    TOP,
    Posts,
    analysing_no_text,
    fetches,
    same_without_indexes,
)

MATCH, SCORE = "body @@@ {q}", "bm25_score(body, {q})"
FOUND = f"SELECT id, {SCORE} FROM"
# Each gives the id and score of every match. These must take both from the index.
FROM_THE_INDEX = {
    "view": f"CREATE VIEW v AS SELECT id, body FROM posts; {FOUND} v WHERE {MATCH}",
    "view by name": "CREATE VIEW v AS SELECT id, body AS words FROM posts;"
    " SELECT id, bm25_score(v, {q}) FROM v WHERE v @@@ {q}",
    "union": f"SELECT DISTINCT * FROM ({FOUND} (TABLE posts UNION ALL TABLE posts) u"
    f" WHERE {MATCH}) twice",
    "expression": f"SELECT id, -coalesce(nullif(body <@> {{q}}, 7), 0) FROM posts WHERE {MATCH}",
    "threshold": f"{FOUND} posts WHERE {SCORE} > 0",
    "ranked threshold": f"{FOUND} posts WHERE body <@> {{q}} < 0 ORDER BY body <@> {{q}}",
    "or": f"{FOUND} posts WHERE {MATCH} OR body @@@ 'absent'",
    "any": f"{FOUND} posts WHERE body @@@ ANY (ARRAY[{{q}}, 'absent'])",
    "three tables": f"{FOUND} posts JOIN generate_series(0, 49) t ON t = tenant"
    f" JOIN generate_series(0, 30) s ON s = stars WHERE {MATCH}",
    "left join": f"{FOUND} posts LEFT JOIN generate_series(0, 9) t ON t = tenant WHERE {MATCH}",
    "aggregate": f"SELECT id, sum({SCORE}) FROM posts WHERE {MATCH} GROUP BY id",
    "window": f"SELECT id, max({SCORE}) OVER (PARTITION BY id) FROM posts WHERE {MATCH}",
    "distinct": f"SELECT DISTINCT ON ({SCORE}, id) id, {SCORE} FROM posts WHERE {MATCH}"
    " ORDER BY 2 DESC, 1",
    "locked": f"{FOUND} posts WHERE {MATCH} ORDER BY 2 DESC FOR UPDATE",
    "scroll cursor": f"DECLARE c SCROLL CURSOR FOR {FOUND} posts WHERE {MATCH} ORDER BY 2 DESC;"
    " MOVE ALL c; FETCH BACKWARD ALL c",
    "plpgsql": "CREATE FUNCTION f(q text) RETURNS TABLE (i int, s float8) LANGUAGE plpgsql AS $$"
    " BEGIN FOR i, s IN SELECT id, bm25_score(body, q) FROM posts WHERE body @@@ q ORDER BY 2 DESC"
    " LOOP RETURN NEXT; END LOOP; END $$; SELECT * FROM f({q})",
    "sql function": "CREATE FUNCTION f(q text) RETURNS TABLE (i int, s float8) STABLE BEGIN ATOMIC"
    " SELECT id, bm25_score(body, q) FROM posts WHERE body @@@ q; END; SELECT * FROM f({q})",
}
FROM_THE_TEXT = {
    "cte": f"WITH c AS MATERIALIZED (TABLE posts) {FOUND} c WHERE {MATCH}",
    "union of subqueries": f"{FOUND} (SELECT * FROM posts WHERE id < 99 UNION ALL"
    f" SELECT * FROM posts WHERE id >= 99) u WHERE {MATCH}",
    "recursive": "WITH RECURSIVE c AS (SELECT id, body, 0 n FROM posts UNION ALL"
    f" SELECT id, body, 1 FROM c WHERE n = 0) {FOUND} c WHERE n = 1 AND {MATCH}",
    "self-reference": "WITH RECURSIVE c AS (SELECT id, body, 0::float8 s FROM posts UNION ALL"
    f" SELECT id, body, {SCORE} FROM c WHERE s = 0 AND {MATCH}) SELECT id, s FROM c WHERE s > 0",
    "except": f"{FOUND} (SELECT id, body FROM posts EXCEPT SELECT 1, 'other') e WHERE {MATCH}",
    "barrier": f"CREATE VIEW v WITH (security_barrier) AS TABLE posts; {FOUND} v WHERE {MATCH}",
    "nullable side": f"{FOUND} generate_series(-5, 1500) g LEFT JOIN posts ON id = g"
    f" WHERE {SCORE} > 0",
    "using": f"{FOUND} posts FULL JOIN (SELECT 1 AS id) o USING (id) WHERE {MATCH}",
    "correlated": f"SELECT id, (SELECT {SCORE}) FROM posts WHERE (SELECT {MATCH})",
    "exists": f"{FOUND} posts p WHERE id < 0 OR EXISTS"
    f" (SELECT FROM posts WHERE id = p.id AND {MATCH})",
    "grouping sets": f"{FOUND} posts GROUP BY ROLLUP ((id, body)) HAVING {MATCH}",
    "all": f"{FOUND} posts WHERE NOT NOT body @@@ ALL (ARRAY[{{q}}, {{q}}])",
    "update": f"UPDATE posts SET stars = 0 WHERE {MATCH} RETURNING id, {SCORE}",
    "modifying cte": f"WITH gone AS (DELETE FROM posts RETURNING *) {FOUND} gone WHERE {MATCH}",
    "merge": "CREATE TABLE hits (id int, s float8); MERGE INTO hits USING posts ON false"
    f" WHEN NOT MATCHED AND {MATCH} THEN INSERT VALUES (posts.id, {SCORE}); TABLE hits",
}


@pytest.fixture
def posts(db, text):
    return Posts(db, text).create(1500)


@pytest.fixture
def query(text):
    return f"{text.vocabulary[15]} {text.vocabulary[90]}"


def last_rows(db, script):
    cursor = db.execute(script)
    while cursor.nextset():
        pass
    return cursor.fetchall()


def test_shapes(db, posts, query, subtests):
    ranked = db.rows(TOP, {"q": query, "k": None})
    assert_top(ranked, posts.reference().scores(query), None)
    for name, script in (FROM_THE_INDEX | FROM_THE_TEXT).items():
        watch = analysing_no_text(db) if name in FROM_THE_INDEX else db.transaction()
        db.execute("VACUUM posts")
        with subtests.test(name), db.transaction(force_rollback=True), watch:
            assert sorted(last_rows(db, script.format(q=f"'{query}'"))) == sorted(ranked)


def test_two_matches_both_apply(db, text, posts):
    first, second = text.vocabulary[4:6]
    sql = f"SELECT id FROM posts WHERE body @@@ '{first}' AND body @@@ '{second}'"
    both = set(posts.reference().containing(first)) & set(posts.reference().containing(second))
    assert set(db.column(sql)) == both
    assert fetches(db, sql, kind="Match") == len(both)


def test_each_side_of_a_join_has_its_own_score(db, text, posts):
    words = text.vocabulary[:3]
    sql = """SELECT a.id, bm25_score(a.body, %s) + bm25_score(b.body, %s) + bm25_score(c.body, %s)
        FROM posts a JOIN posts b ON b.id = a.id + 1 JOIN posts c ON c.id = a.id + 2
        WHERE a.body @@@ %s AND b.body @@@ %s AND c.body @@@ %s ORDER BY 2 DESC, 1"""
    a, b, c = map(posts.reference().scores, words)
    sums = {n: a[n] + b[n + 1] + c[n + 2] for n in a if n + 1 in b and n + 2 in c}
    assert_top(same_without_indexes(db, sql, words * 2), sums, None)


def test_a_ranked_subquery_in_update_and_delete(db, posts, query):
    best = [key for key, _ in db.rows(TOP, {"q": query, "k": 3})]
    top = f"SELECT id FROM posts WHERE {MATCH} ORDER BY {SCORE} DESC".format(q=f"'{query}'")
    assert (
        db.value(f"UPDATE posts SET stars = ({top} LIMIT 1) WHERE id = 1 RETURNING stars") in best
    )
    deleted = db.column(f"DELETE FROM posts WHERE id IN ({top} LIMIT 3) RETURNING id")
    assert sorted(deleted) == sorted(best)


def test_each_outer_row_has_its_own_search(db, text, posts):
    queries = [text.query(), None, "", text.query()]
    sql = """SELECT n, id, s FROM unnest(%s::text[]) WITH ORDINALITY u (q, n), LATERAL (SELECT id,
        bm25_score(body, q) s FROM posts WHERE body @@@ q ORDER BY s DESC LIMIT 3) best"""
    found = db.rows(sql, [queries])
    for number, query in enumerate(queries, 1):
        own = [row[1:] for row in found if row[0] == number]
        assert_top(own, posts.reference().scores(query or ""), 3)
    assert fetches(db, sql, [queries]) == len(found)
    joined = "SELECT id FROM unnest(%s::text[]) q JOIN posts ON body @@@ q"
    assert fetches(db, joined, [queries], "Match") == len(db.rows(joined, [queries]))


def test_a_generic_plan_reads_its_limit(db, posts, query):
    db.execute("SET plan_cache_mode = force_generic_plan")
    db.execute("PREPARE top (text, int) AS " + TOP % {"q": "$1", "k": "$2"})
    assert_top(db.rows(f"EXECUTE top('{query}', 4)"), posts.reference().scores(query), 4)
    assert fetches(db, f"EXECUTE top('{query}', 4)") == 4


def test_workers_see_one_query(db, text, posts):
    db.execute("CREATE TABLE asked AS SELECT %s::text AS q", [text.vocabulary[3]])
    sql = """SELECT id, bm25_score(body, (TABLE asked)) FROM posts
        WHERE body @@@ (TABLE asked) ORDER BY 2 DESC"""
    with db.settings(enable_indexscan="off", **EAGER_WORKERS):
        assert db.plan(sql).has("Gather")
        assert_top(db.rows(sql), posts.reference().scores(text.vocabulary[3]), None)


def test_a_cursor_keeps_its_statistics_and_can_update(db, connect, posts, query):
    expected = posts.reference().scores(query)
    with db.transaction():
        db.execute("DECLARE c NO SCROLL CURSOR FOR " + TOP % {"q": f"'{query}'", "k": "ALL"})
        found = db.rows("FETCH 2 c")
        connect().execute("UPDATE posts SET body = %s WHERE id %% 2 = 0", [query])
        connect().execute("VACUUM posts")
        assert_top(found + db.rows("FETCH ALL c"), expected, None)
    with db.transaction():
        db.execute(f"DECLARE c CURSOR FOR SELECT id FROM posts WHERE body @@@ '{query}'")
        current = db.value("FETCH c")
        assert db.value("DELETE FROM posts WHERE CURRENT OF c RETURNING id") == current


@pytest.mark.parametrize("still_matches", [True, False])
def test_a_row_updated_while_we_wait_is_judged_again(db, connect, posts, query, still_matches):
    search, writer = {"q": query, "k": 1}, connect()
    (best, _), runner_up = db.rows(TOP, search | {"k": 2})
    waiting = "SELECT count(*) FROM pg_locks WHERE NOT granted AND pid = %s"
    with ThreadPoolExecutor() as pool, writer.transaction():
        body = f"{query} and so on" if still_matches else "something else"
        writer.execute("UPDATE posts SET body = %s WHERE id = %s", [body, best])
        process = db.info.backend_pid
        locked = pool.submit(db.rows, f"{TOP} FOR UPDATE", search)
        wait_until(lambda: writer.value(waiting, [process]), "the search waits for the lock")
        writer.execute("COMMIT; BEGIN")
        now = dict(writer.rows(TOP, search | {"k": None}))
    winner = best if still_matches else runner_up[0]
    assert locked.result() == [(winner, now[winner])]


def test_skip_locked(db, connect, posts, query):
    search, other = {"q": query, "k": 5}, connect()
    with other.transaction():
        taken = other.rows(f"{TOP} FOR UPDATE SKIP LOCKED", search)
        taken += db.rows(f"{TOP} FOR UPDATE SKIP LOCKED", search)
    assert taken == db.rows(TOP, search | {"k": 10})


@pytest.mark.parametrize(
    "write",
    ["INSERT INTO posts (id, body) VALUES (-{}, 'quokka')", "DELETE FROM posts WHERE id = {}"],
)
def test_serializable_counts_conflict_with_writes(db, connect, posts, write):
    db.execute("UPDATE posts SET body = 'quokka' WHERE id IN (1, 2)")
    db.execute("VACUUM posts")
    sessions = [db, connect()]
    with raises("40001"):
        for session in sessions:
            session.execute("BEGIN ISOLATION LEVEL SERIALIZABLE")
            assert session.value("SELECT count(*) FROM posts WHERE body @@@ 'quokka'") == 2
        for number, session in enumerate(sessions, 1):
            session.execute(write.format(number))
        for session in sessions:
            session.execute("COMMIT")


def test_the_errors_of_a_condition_pass_through_the_scan(db, posts, query):
    db.execute("""CREATE FUNCTION refuse(int) RETURNS boolean LANGUAGE plpgsql
        AS $$ BEGIN RAISE 'no' USING ERRCODE = 'U0001'; END $$""")
    sql = TOP.replace("WHERE", "WHERE refuse(id) AND")
    assert db.plan(sql, {"q": query, "k": 1}).uses("posts_search")
    with raises("U0001") as caught:
        db.execute(sql, {"q": query, "k": 1})
    assert "refuse(integer)" in caught.value.diag.context


@pytest.mark.parametrize("document", ["body", "posts", "(v.body)", "v"])
def test_an_aggregate_finds_its_index_through_the_scan(db, text, posts, document):
    word, source = text.vocabulary[20], "v" if "v" in document else "posts"
    db.execute("CREATE VIEW v AS SELECT id, body FROM posts")
    sql = f"SELECT bm25_suggest({document}, '{word}x') FROM {source} WHERE body @@@ '{word}'"
    assert db.plan(sql).uses("posts_search") and db.value(sql) == word
