"""Which index a search uses, and what the planner expects of it."""

import pytest
from harness import raises
from harness.searching import Posts, fetches, same_without_indexes


def ids(db, condition, parameters=None):
    with db.settings(enable_seqscan="off"):
        sql = f"SELECT id FROM notes WHERE {condition} ORDER BY id"
        return [key for (key,) in same_without_indexes(db, sql, parameters)]


@pytest.fixture
def notes(db):
    db.execute("""CREATE TABLE notes (id int, lang text, title text, body text);
        INSERT INTO notes VALUES (1, 'en', 'a', 'walking'), (2, 'en', 'b', 'walk'),
            (3, 'de', 'c', 'Bäume')""")


def test_the_order_of_preference(db, notes):
    simple = "WITH (language = 'simple')"
    for definition, expected in [
        (f"partial ON notes USING bm25 (body) {simple} WHERE id > 0", [2]),
        ("wide ON notes USING bm25 (title, body)", [1, 2]),
        (f"narrow ON notes USING bm25 (body) {simple}", [2]),
        ("first_by_name ON notes USING bm25 (body)", [1, 2]),
    ]:
        db.execute(f"CREATE INDEX {definition}")
        assert ids(db, "id > 0 AND body @@@ 'walk'") == expected
    assert ids(db, "notes @@@ 'c'") == [3]


def test_a_prepared_statement_follows_a_change_of_index(db, notes):
    db.execute("CREATE INDEX b ON notes USING bm25 (body)")
    db.execute("PREPARE walkers AS SELECT count(*) FROM notes WHERE body @@@ 'walk'")
    assert db.value("EXECUTE walkers") == 2
    db.execute("CREATE INDEX a ON notes USING bm25 (body) WITH (language = 'simple')")
    assert db.value("EXECUTE walkers") == 1
    db.execute("DROP INDEX a")
    db.execute("REINDEX INDEX CONCURRENTLY b")
    assert db.value("EXECUTE walkers") == 2


def test_rows_outside_the_only_partial_index_still_match(db, notes):
    db.execute("CREATE INDEX ON notes USING bm25 (body) WHERE id = 2")
    assert ids(db, "body @@@ 'walk'") == [1, 2]
    assert ids(db, "bm25_score(body, 'walk') > 0") == [1, 2]
    with db.settings(enable_seqscan="off"):
        assert db.value("SELECT count(*) FROM notes WHERE body @@@ 'walk'") == 2


@pytest.mark.parametrize("mode", ["force_custom_plan", "force_generic_plan"])
def test_the_conditions_pick_a_partial_index(db, notes, mode):
    db.execute(f"""SET plan_cache_mode = {mode};
        CREATE INDEX english ON notes USING bm25 (body) WHERE lang = 'en';
        CREATE INDEX german ON notes USING bm25 (body) WITH (language = 'german') WHERE lang = 'de';
        PREPARE find AS SELECT id FROM notes WHERE lang = $1 AND body @@@ $2
        ORDER BY bm25_score(body, $2) DESC, id""")
    assert db.column("EXECUTE find('en', 'walks')") == [1, 2]
    assert db.column("EXECUTE find('de', 'baum')") == [3]
    with raises("42725", "english, german"):
        db.execute("SELECT FROM notes WHERE body @@@ 'walk'")


def test_a_name_resolves_as_in_sql(db, notes):
    db.execute("""CREATE INDEX "Exact" ON notes USING bm25 (body) WITH (language = 'simple');
        CREATE INDEX "A stemmed one" ON notes USING bm25 (body);
        CREATE SCHEMA aside; CREATE TABLE aside.other (body text);
        CREATE INDEX hidden ON aside.other USING bm25 (body) WITH (language = 'simple')""")
    for name in ('"Exact"', 'public."Exact"', "aside.hidden", "ASIDE.Hidden"):
        assert ids(db, "body @@@ bm25_using('walk', %s)", [name]) == [2]
    assert db.rows("SELECT FROM aside.other WHERE body @@@ bm25_using('x', 'hidden')") == []
    for name in ("Exact", "hidden"):
        with raises("42704", name):
            ids(db, "body @@@ bm25_using('walk', %s)", [name])


def test_a_query_can_name_another_index_at_run_time(db, notes):
    db.execute("""CREATE INDEX a ON notes USING bm25 (body);
        CREATE INDEX exact ON notes USING bm25 (body) WITH (language = 'simple');
        SET plan_cache_mode = force_generic_plan; SET enable_seqscan = off;
        PREPARE top (bm25query) AS SELECT id FROM notes ORDER BY bm25_score(body, $1) DESC LIMIT 1;
        PREPARE total (bm25query) AS SELECT count(*) FROM notes WHERE body @@@ $1""")
    for query, best, total in [("bm25_any('walk')", 1, 2), ("bm25_using('walk', 'exact')", 2, 1)]:
        assert (db.value(f"EXECUTE top({query})"), db.value(f"EXECUTE total({query})")) == (
            best,
            total,
        )


@pytest.mark.parametrize(
    ("column_type", "value", "document"),
    [
        ("varchar(20)", "red fox", "doc"),
        ("char(20)", "red fox", "doc"),
        ("citext", "red fox", "doc"),
        ("sentence", "red fox", "doc"),
        ("sentence[]", "{red, NULL, fox}", "doc"),
        ("jsonb", '{"a": ["red fox"]}', "doc"),
        ("jsonb", '{"a": "red fox"}', "(doc ->> 'a')"),
        ("varchar", "RED FOX", "lower(doc)"),
        ("text", "red", "(doc || ' fox')"),
    ],
)
def test_every_kind_of_document_is_ranked_in_the_index(db, column_type, value, document):
    db.execute(f"""CREATE EXTENSION citext; CREATE DOMAIN sentence AS text;
        CREATE TABLE notes (id int, doc {column_type});
        INSERT INTO notes VALUES (1, '{value}'), (2, NULL);
        CREATE INDEX ON notes USING bm25 ({document}); SET enable_seqscan = off""")
    for doc in (document, "notes"):
        sql = f"SELECT id, {doc} <@> 'fox' FROM notes WHERE {doc} @@@ 'fox' ORDER BY 2 LIMIT 5"
        ((key, distance),) = same_without_indexes(db, sql)
        assert (key, fetches(db, sql)) == (1, 1) and distance < 0


def test_null_is_not_an_empty_text(db, notes):
    db.execute("CREATE INDEX ON notes USING bm25 (title, body)")
    db.execute("INSERT INTO notes (id, body) VALUES (4, NULL), (5, '')")
    assert ids(db, "body @@@ bm25_not('walk')") == ids(db, "NOT body @@@ 'walk'") == [3, 5]
    assert ids(db, "(title, body) @@@ bm25_not('walk')") == [3, 4, 5]


def test_estimates_tell_rare_words_from_common_ones(db, text):
    posts = Posts(db, text).create(3000)
    posts.add_texts([(None, "quokka")] * 150)
    sql = "SELECT * FROM posts WHERE body @@@ %s"
    for word in (text.vocabulary[0], text.vocabulary[100], "quokka"):
        actual = len(posts.reference().containing(word))
        assert db.plan(sql, [word]).root["Plan Rows"] == pytest.approx(actual, rel=0.2)
    db.execute(f"SET plan_cache_mode = force_generic_plan; PREPARE unknown AS {sql % '$1'}")
    assert 3 < db.plan("EXECUTE unknown('x')").root["Plan Rows"] < 300


def test_a_few_huge_texts_are_not_cheap_to_scan(db, text):
    Posts(db, text).create(0).add_texts([(None, text.words(20_000)) for _ in range(5)])
    db.execute("ANALYZE posts")
    assert db.plan("SELECT id FROM posts WHERE body @@@ %s", [text.words(1)]).uses("posts_search")


def test_a_query_without_a_search_is_planned_as_if_there_were_no_index(db, text):
    Posts(db, text).create(1000, "(body, tenant)")
    queries = ["SELECT count(*) FROM posts", "SELECT count(*) FROM posts WHERE tenant = 1"]
    plans = [db.plan(query) for query in queries]
    db.execute("DROP INDEX posts_search")
    assert plans == [db.plan(query) for query in queries]


def test_scoring_fifty_chosen_rows_costs_fifty_rows(db, text):
    Posts(db, text).create(20_000)
    sql = """SELECT bm25_score(body, %s) FROM posts
        WHERE id IN (SELECT id FROM posts ORDER BY id DESC LIMIT 50) ORDER BY 1 DESC"""
    nodes = db.plan(sql, [text.vocabulary[0]], analyze=True).nodes()
    assert max(node["Actual Rows"] * node["Actual Loops"] for node in nodes) == 50
    assert not any(node.get("Rows Scored") for node in nodes)
