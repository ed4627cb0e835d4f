"""The ways to write a call, and when its arguments are evaluated."""

import psycopg
import pytest
from harness import raises
from harness.searching import NO_INDEXES, Posts, analysing_no_text, fetches, same_without_indexes

BAD_SCORES = [
    "bm25_score(body, %(q)s, k1 => -1)",
    "bm25_score(body, %(q)s, k1 => 1 / (SELECT 0))",
    "bm25_score(body, bm25_field(%(q)s, 'absent'))",
    "body <@> bm25_any(%(q)s, typos => (SELECT 9))",
]
PASSING_OVER = [
    "SELECT id, CASE WHEN stars < {n} THEN {score} END {rows} ORDER BY id",
    "SELECT id, coalesce(nullif(stars < {n}, true)::int, {score}) {rows} ORDER BY id",
    "SELECT id, stars >= {n} OR {score} > 0 {rows} ORDER BY id",
    "SELECT id {rows} AND CASE WHEN stars < {n} THEN {score} > 0 ELSE true END ORDER BY id",
    "SELECT count(*), max({score}) FILTER (WHERE stars < {n}) {rows}",
    "SELECT id, max({score}) FILTER (WHERE stars < {n}) OVER () {rows} ORDER BY id",
]
ROWS = "FROM posts WHERE body @@@ %(q)s"


@pytest.fixture
def word(db, text):
    Posts(db, text).create(2000)
    return db.value("SELECT split_part(body, ' ', 1) FROM posts WHERE body > '' LIMIT 1")


@pytest.mark.parametrize("score", BAD_SCORES)
def test_a_bad_argument_fails_only_where_it_is_reached(db, word, score):
    for statement in PASSING_OVER:
        never, always = (statement.format(n=n, score=score, rows=ROWS) for n in (0, 99))
        assert db.plan(never, {"q": word}).has("Custom Scan")
        same_without_indexes(db, never, {"q": word})
        with db.settings(**NO_INDEXES), pytest.raises(psycopg.Error) as caught:
            db.rows(always, {"q": word})
        with raises(caught.value.sqlstate):
            db.rows(always, {"q": word})


@pytest.mark.parametrize("query", ["bm25_all(%(q)s)", "'some other words'"])
def test_a_score_that_cannot_fail_comes_from_the_index_in_a_case(db, word, query):
    statement = f"""SELECT id, CASE WHEN stars < 9 THEN bm25_score(body, {query}) END
        FROM posts WHERE body @@@ bm25_all(%(q)s) ORDER BY id"""
    expected = same_without_indexes(db, statement, {"q": word})
    with analysing_no_text(db):
        assert db.rows(statement, {"q": word}) == expected


@pytest.mark.parametrize("column_type", ["text", "varchar(40)", "char(40)", "words", "text[]"])
def test_every_form_of_the_score_takes_every_kind_of_text(db, column_type):
    db.execute(f"CREATE DOMAIN words AS text; CREATE TABLE notes (doc {column_type})")
    db.load("notes", [["{robot motor}"], ["{robot robot}"], ["{gear}"]])
    db.execute("CREATE INDEX notes_search ON notes USING bm25 (doc); SET enable_seqscan = off")
    forms = [
        "bm25_score(doc, 'robot')",
        "bm25_score(query => bm25_any('robot'), doc => doc)",
        "bm25_score(doc, 'robot', b => 0.75)",
        "bm25_score(doc, 'robot', b => 0.75, k1 => 1.2)",
        "bm25_score(doc, bm25_any('robot'), NULL, 0.75)",
        "-(doc <@> 'robot')",
    ]
    top = "SELECT {} AS score FROM notes WHERE doc @@@ 'robot' ORDER BY score DESC"
    with analysing_no_text(db):
        found = [db.column(top.format(form)) for form in forms]
    assert len(found[0]) == 2
    assert found == [found[0]] * len(forms)
    assert db.column("SELECT bm25_highlight(doc, 'gear') FROM notes WHERE doc @@@ 'gear'")[0].count(
        "<b>gear</b>"
    )


def test_a_document_may_be_a_literal_or_a_parameter_without_a_type(db, word):
    query = f"bm25_using('{word}', 'posts_search')"
    expected = db.value(f"SELECT bm25_score('{word}'::text, {query})")
    assert expected > 0
    for score in ["bm25_score({}, {})", "bm25_score({}, {}, k1 => 1.2)", "-({} <@> {})"]:
        assert db.value("SELECT " + score.format(f"'{word}'", query)) == expected
        assert db.value("SELECT " + score.format("%s", query), [word]) == expected


@pytest.mark.parametrize(
    ("builder", "option"), [("all", "typos"), ("phrase", "slop"), ("prefix", "typos")]
)
def test_a_builders_option_is_zero_unless_given(db, builder, option):
    omitted, zero, one = (
        db.value(f"SELECT bm25_{builder}('robot motor'{rest})::text")
        for rest in ("", f", {option} => 0", ", 1")
    )
    assert omitted == zero != one


COUNTS = [
    "SELECT count(*) {rows}",
    "SELECT count(*) + 1, 'all', count(*) {rows} ORDER BY 1 LIMIT 1",
    "SELECT count(*) {rows} AND body @@@ 'absent'",
    "SELECT count(*) {rows} AND NOT body @@@ 'absent'",
    "SELECT count(*) {rows} AND now() IS NULL",
    "SELECT count(*) {rows} HAVING count(*) > 1",
    "SELECT count(*), rank() OVER (ORDER BY count(*)), generate_series(1, 2) {rows}",
    "SELECT DISTINCT count(*) {rows}",
    "SELECT w, (SELECT count(*) FROM posts WHERE body @@@ w) FROM unnest(ARRAY[%(q)s, '', NULL]) w",
    "SELECT n FROM generate_series(1, 2000) n, (SELECT count(*) {rows}) c WHERE n = count",
]


@pytest.mark.parametrize("statement", COUNTS)
def test_a_total_adds_the_rows_of_changed_pages_to_the_others(db, word, statement):
    db.execute("VACUUM posts")
    db.execute("DELETE FROM posts WHERE id % 7 = 0 AND id < 300")
    statement = statement.format(rows=ROWS)
    assert fetches(db, statement, {"q": word}, kind="Count") < 600
    same_without_indexes(db, statement, {"q": word})
