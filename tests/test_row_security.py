"""Nothing about a hidden row shows, in results, scores, estimates or errors."""

import pytest
from harness import assert_top, raises
from harness.searching import TOP, Posts, fetches, same_without_indexes

TENANT = "current_setting('app.tenant')::int"
POLICIES = {
    "filter column": f"tenant = {TENANT}",
    "subquery": f"tenant IN (SELECT tenant FROM members WHERE n = {TENANT})",
    "correlated": f"EXISTS (SELECT FROM members WHERE tenant = posts.tenant AND n = {TENANT})",
    "other column": f"id % 50 = {TENANT}",
}


@pytest.fixture
def reader(db):
    role = f"reader_{db.info.dbname}"
    db.execute(f"CREATE ROLE {role}")
    yield role
    db.execute(f"RESET ROLE; DROP OWNED BY {role} CASCADE; DROP ROLE {role}")


@pytest.fixture
def posts(db, text):
    return Posts(db, text).create(4000, "(body, tenant, stars)")


@pytest.fixture
def search(text):
    return {"q": f"{text.vocabulary[0]} {text.vocabulary[12]}", "k": 5}


def restrict(db, reader, policy=POLICIES["filter column"]):
    db.execute(f"""CREATE TABLE members AS SELECT n, n AS tenant FROM generate_series(0, 49) n;
        GRANT SELECT ON posts, members TO {reader}; ALTER TABLE posts ENABLE ROW LEVEL SECURITY;
        CREATE POLICY own ON posts USING ({policy}); SET app.tenant = 3; SET ROLE {reader}""")


@pytest.mark.parametrize("policy", POLICIES)
def test_a_tenant_scores_as_if_alone(db, reader, posts, search, policy):
    # A new version on the same page is indexed under the first one's address.
    db.execute("DELETE FROM posts WHERE tenant > 40")
    db.execute("VACUUM posts")
    db.execute("UPDATE posts SET title = 'changed' WHERE tenant = 3")
    db.execute("VACUUM posts")
    restrict(db, reader, POLICIES[policy])
    db.execute("SET plan_cache_mode = force_generic_plan")
    db.execute("PREPARE top (text, int) AS " + TOP % {"q": "$1", "k": "$2"})
    for tenant in (3, 4, 3):
        db.execute(f"SET app.tenant = {tenant}")
        expected = posts.reference(tenant=tenant).scores(search["q"])
        assert_top(db.rows("EXECUTE top('{q}', {k})".format(**search)), expected, 5)
        assert db.value("SELECT count(*) FROM posts WHERE body @@@ %(q)s", search) == len(expected)
    assert db.plan(TOP, search).uses("posts_search")
    if policy == "filter column":
        assert fetches(db, TOP, search) == 5


def test_hidden_rows_change_nothing_that_a_tenant_sees(db, connect, reader, posts):
    restrict(db, reader)
    literal = "SELECT bm25_explain('quokka', bm25_using(bm25_prefix('quo'), 'posts_search'))"
    estimated = "SELECT * FROM posts WHERE body @@@ %s"
    before = db.value(literal)
    connect().execute("UPDATE posts SET body = 'quokka' WHERE tenant > 5")
    assert db.value(literal) == before
    rows = [db.plan(estimated, [word]).root["Plan Rows"] for word in ("quokka", "absent")]
    assert rows[0] == rows[1]


def test_a_hidden_row_raises_no_error(db, reader, posts, search):
    db.execute("UPDATE posts SET stars = (tenant = 3)::int * (2 + id % 7)")
    restrict(db, reader, POLICIES["other column"])
    sql = """SELECT id FROM posts WHERE body @@@ %(q)s AND 100 / stars > 0
        ORDER BY bm25_score(body, %(q)s) * ln(stars) DESC, id LIMIT 5"""
    with db.settings(enable_seqscan="off", enable_sort="off"):
        assert fetches(db, sql, search) > 0
        same_without_indexes(db, sql, search)


def test_shared_statistics(db, reader, posts, search):
    db.execute("ALTER INDEX posts_search SET (shared_statistics = true)")
    restrict(db, reader)
    scores = posts.reference().scores(search["q"])
    assert_top(db.rows(TOP, search), {key: s for key, s in scores.items() if key % 50 == 3}, 5)


def test_a_view_is_read_as_its_owner_unless_it_says_otherwise(db, reader, posts, search):
    db.execute(f"""CREATE VIEW everything AS TABLE posts;
        CREATE VIEW own WITH (security_invoker) AS TABLE posts;
        GRANT SELECT ON everything, own TO {reader}""")
    restrict(db, reader)
    for view, tenant in (("everything", None), ("own", 3)):
        expected = posts.reference(tenant=tenant).scores(search["q"])
        assert_top(db.rows(TOP.replace("posts", view), search), expected, 5)


def test_naming_an_index_takes_a_privilege_on_every_run(db, reader, posts):
    db.execute(f"GRANT SELECT ON posts TO {reader}; SET ROLE {reader}")
    db.execute("PREPARE literal AS SELECT bm25_score('fox', bm25_using('fox', 'posts_search'))")
    assert db.value("EXECUTE literal") > 0
    db.execute(f"RESET ROLE; REVOKE SELECT ON posts FROM {reader}; SET ROLE {reader}")
    with raises("42501", "posts"):
        db.execute("EXECUTE literal")


def test_a_binding_cannot_be_written_in_sql(db, posts):
    with raises("0A000"):
        db.execute("SELECT 'posts_search'::bm25binding")
    with raises("42883"):
        db.execute("SELECT bm25_match(body, 'fox', NULL::bm25binding) FROM posts")


def test_plpgsql_follows_a_change_of_tenant(db, reader, posts, text):
    db.execute("""CREATE FUNCTION df(word text) RETURNS int LANGUAGE plpgsql AS $$ BEGIN
        RETURN bm25_explain(word, bm25_using(word, 'posts_search')) #> '{terms,0,df}'; END $$""")
    restrict(db, reader)
    with db.transaction():
        for tenant, word in [(tenant, word) for word in text.vocabulary[:3] for tenant in (3, 4)]:
            db.execute(f"SET app.tenant = {tenant}")
            expected = len(posts.reference(tenant=tenant).containing(word))
            assert db.value("SELECT df(%s)", [word]) == expected


def test_a_policy_that_scores_its_own_table_is_refused(db, reader, posts, search):
    restrict(db, reader, "bm25_score(body, 'fox') >= 0")
    for _ in range(2):
        with raises("42P17", "shared_statistics"):
            db.execute(TOP, search)


def test_a_view_lends_no_index_of_a_column_that_it_hides(db, reader, posts):
    db.execute(f"""CREATE VIEW titles AS SELECT title FROM posts;
        GRANT SELECT ON titles TO {reader}; SET ROLE {reader}""")
    with raises("42501"):
        db.execute("SELECT bm25_explain(title, bm25_using('x', 'posts_search')) FROM titles")


def test_a_bad_query_tells_nothing_of_the_rows_behind_a_barrier(db, posts):
    db.execute("""CREATE FUNCTION is_shown(int) RETURNS boolean LANGUAGE plpgsql STABLE COST 10000
        AS $$ BEGIN RETURN $1 <> 4; END $$;
        CREATE VIEW shown WITH (security_barrier) AS SELECT * FROM posts WHERE is_shown(id);
        SET enable_indexscan = off""")
    sql, bad = "SELECT FROM shown WHERE id = {} AND body @@@ {}", "bm25_field('x', 'none')"
    for hidden_or_absent in (4, -1):
        assert db.rows(sql.format(hidden_or_absent, f"(SELECT {bad})")) == []
        for quantifier in ("ANY", "ALL"):
            assert db.rows(sql.format(hidden_or_absent, f"{quantifier} (ARRAY[{bad}])")) == []
        with raises("42703"):
            db.execute(sql.format(hidden_or_absent, bad))
    db.execute("RESET enable_indexscan")
    assert "Custom Scan" in str(db.rows("EXPLAIN SELECT FROM shown WHERE body @@@ 'x'"))


def test_the_number_of_terms_is_kept_from_a_tenant(db, reader, posts):
    sql = "SELECT terms FROM bm25_info('posts_search')"
    assert db.value(sql) > 0
    restrict(db, reader)
    assert db.value(sql) is None
