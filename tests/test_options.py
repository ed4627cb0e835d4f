"""Index options: what is accepted, what is refused, and when a change takes effect."""

import math

import pytest
from harness import Reference, assert_top, raises

TOP = "SELECT id, bm25_score(t, %(q)s) s FROM t WHERE t @@@ %(q)s ORDER BY s DESC LIMIT 10"


@pytest.fixture
def reference(db, text):
    documents = text.documents(300)
    db.execute("CREATE TABLE t (id int, title text, body text)")
    db.load("t", documents)
    db.execute("CREATE INDEX t_search ON t USING bm25 (title, id, body)")
    return Reference({key: texts for key, *texts in documents})


def test_each_change_takes_effect_at_once(db, connect, text, reference):
    reader, query = connect(), " ".join(text.vocabulary[2:5])
    for options, parameters in [
        ("k1 = 0", {"k1": 0}),
        ("k1 = 'Infinity', b = 0", {"k1": math.inf, "b": 0}),
        ("b = '0.1, 1'", {"b": [0.1, 1]}),
        *[
            (f"weights = '{typed}'", {"weights": [3, 0.5]})
            for typed in ("3,0.5", " 3 .5 ", "{3, 5e-1}", "[3, 0.5]")
        ],
        ("variant = 'BM25+'", {"variant": "bm25+"}),
        ("variant = bm25l", {"variant": "bm25l"}),
        ("variant = 'bm25l', delta = 2", {"variant": "bm25l", "delta": 2}),
    ]:
        db.execute("ALTER INDEX t_search RESET (k1, b, weights, variant, delta)")
        db.execute(f"ALTER INDEX t_search SET ({options})")
        found = reader.execute(TOP, {"q": query}, prepare=True).fetchall()
        assert_top(found, reference.scores(query, **parameters), 10)


@pytest.mark.usefixtures("reference")
def test_bad_values_are_refused_by_create_and_alter(db, connect):
    for options, message in [
        ("k1 = -0.1", "0 or more"),
        ("k1 = 'NaN'", "0 or more"),
        ("k1 = 'high'", "0 or more"),
        ("k1 = '1, 2'", "0 or more"),
        ("b = '0.5, 1.5'", '(?s)between 0 and 1.*"1.5"'),
        ("b = ''", "empty"),
        ("b = '0, 0, 0'", "one for each text column"),
        ("weights = '1, 0'", "above 0"),
        ("weights = '1, Infinity'", "at most 1e9"),
        ("weights = 2", "has 1, and the index needs 2"),
        ("weights = '1, 2, 3'", "has 3, and the index needs 2"),
        ("delta = -1", "between 0 and"),
        ("variant = 'bm26'", r"bm25, bm25\+ or bm25l"),
        ("language = 'latin'", "german"),
        ("positions = 'maybe'", "true or false"),
        ("k1 = 1, k1 = 2", "more than once"),
        ("fillfactor = 50", "options of a bm25 index"),
    ]:
        with raises("22023", message):
            db.execute(f"CREATE INDEX ON t USING bm25 (title, id, body) WITH ({options})")
        # On a new connection, ALTER INDEX is what loads the library.
        with raises("22023", message):
            connect().execute(f"ALTER INDEX t_search SET ({options})")
    assert db.value("SELECT reloptions FROM pg_class WHERE relname = 't_search'") is None


@pytest.mark.usefixtures("reference")
def test_altering_waits_for_no_reader_or_writer(db, connect):
    other = connect()
    with other.transaction():
        other.execute("INSERT INTO t VALUES (0, 'fox', 'fox')")
        assert other.column("SELECT id FROM t WHERE t @@@ 'fox'") == [0]
        db.execute("SET lock_timeout = '1s'; ALTER INDEX t_search SET (k1 = 2, weights = '2, 1')")


def test_other_indexes_are_altered_as_usual(db):
    db.execute("CREATE TABLE t (body text); CREATE INDEX ON t USING bm25 (body)")
    db.execute("CREATE INDEX plain ON t (body); ALTER INDEX plain SET (fillfactor = 50)")
    assert db.value("SELECT reloptions FROM pg_class WHERE relname = 'plain'") == ["fillfactor=50"]


def test_stop_words_change_at_once_and_the_language_at_reindex(db):
    db.execute("""CREATE TABLE t (id serial, body text);
        INSERT INTO t (body) VALUES ('the dog'), ('running foxes'), ('red');
        CREATE INDEX t_search ON t USING bm25 (body)""")

    def found(options):
        db.execute(f"ALTER INDEX t_search SET ({options})")
        return db.column("SELECT id FROM t WHERE body @@@ 'the red fox' ORDER BY id")

    assert found("k1 = 1") == [2, 3]
    assert found("stopwords = 'None'") == [1, 2, 3]
    assert found("stopwords = 'Red, \"a\"'") == [1, 2]
    assert found("language = 'Simple'") == [1, 2]
    db.execute("REINDEX INDEX t_search")
    assert found("k1 = 1") == [1]


def test_a_partitioned_index_passes_its_options_on(db, text):
    documents, query = text.documents(200), " ".join(text.vocabulary[2:5])
    db.execute("""CREATE TABLE t (id int, title text, body text) PARTITION BY RANGE (id);
        CREATE TABLE t1 PARTITION OF t FOR VALUES FROM (0) TO (50);
        CREATE INDEX t_search ON t USING bm25 (title, body) WITH (weights = '4, 1', k1 = 2);
        CREATE TABLE t2 PARTITION OF t DEFAULT""")
    db.load("t", documents)
    reference = Reference({key: texts for key, *texts in documents})
    assert_top(db.rows(TOP, {"q": query}), reference.scores(query, k1=2, weights=[4, 1]), 10)

    db.execute("SELECT bm25_set_option('t_search', 'weights', '1, 3')")
    db.execute("SELECT bm25_set_option('t_search', 'k1', NULL)")
    assert_top(db.rows(TOP, {"q": query}), reference.scores(query, weights=[1, 3]), 10)
    options = "SELECT reloptions FROM pg_partition_tree('t_search') JOIN pg_class ON oid = relid"
    assert db.column(options) == [["weights=1, 3"]] * 3


@pytest.mark.usefixtures("reference")
def test_set_option_checks_what_alter_index_does(db):
    db.execute("CREATE INDEX plain ON t (id)")
    for before, arguments, sqlstate in [
        ("", "'t_search', 'weights', '1'", "22023"),
        ("", "'t_search', 'k2', '1'", "22023"),
        ("", "'t_search', NULL, '1'", "22004"),
        ("", "'t', 'k1', '1'", "42809"),
        ("", "'plain', 'k1', '1'", "42809"),
        ("SET TRANSACTION READ ONLY;", "'t_search', 'k1', '1'", "25006"),
        ("CREATE ROLE visitor; SET ROLE visitor;", "'t_search', 'k1', '1'", "42501"),
    ]:
        with raises(sqlstate), db.transaction():
            db.execute(f"{before} SELECT bm25_set_option({arguments})")
