"""A sharded table ranks as one table with all its rows does, on postgres_fdw and on Citus."""

import re
from contextlib import suppress
from pathlib import Path

import psycopg
import pytest
from harness import Database, Reference, assert_top, raises
from harness.shards import INDEX, sharded_on

from scripts.cluster import pg_config

TOP = """SELECT id, bm25_score(d, {query}) AS score FROM {table} d
    WHERE d @@@ {query} {filter} ORDER BY score DESC, id LIMIT 10"""


@pytest.fixture(scope="module", params=["postgres_fdw", "citus"])
def sharded(request):
    if not Path(pg_config("--sharedir"), f"extension/{request.param}.control").exists():
        pytest.skip(f"{request.param} is not installed")
    with sharded_on(request.param) as cluster:
        yield cluster


@pytest.fixture
def db(sharded):
    with Database.open(sharded.coordinator) as connection:
        yield connection


def only_on(engine):
    return pytest.mark.parametrize("sharded", [engine], indirect=True)


def top(query, table="docs", filter=""):
    return TOP.format(query=query, table=table, filter=filter)


def assert_as_one_table(db, statement, parameters=None):
    expected = db.rows(re.sub(r"\bdocs\b", "whole", statement), parameters)
    assert expected, statement
    assert db.rows(statement, parameters) == expected, statement


def test_the_top_rows_and_their_score_bits(db, sharded, rng):
    reference = Reference({key: (title, body) for key, title, body, *_ in sharded.rows})
    for _ in range(15):
        words = " ".join(rng.sample(sharded.words[:60], rng.randint(1, 4)))
        assert_top(db.rows(top(f"'{words}'")), reference.scores(words, weights=[2, 1]), 10)
        assert_as_one_table(db, top(f"'{words}'"))
        assert_as_one_table(db, top("%(words)s"), {"words": words})


def test_every_kind_of_query(db, sharded):
    a, b, c = sharded.words[0], sharded.words[1], sharded.words[39]
    for query in [
        f"bm25_all('{a} {c}')",
        f"bm25_phrase('{a} {b}', 1)",
        f"bm25_prefix('{c[:2]}')",
        f"bm25_any('{c[:-1]}x', typos => 1)",
        f"bm25_parse('title:{a}^3 {c} -{b}')",
        f"lower('{c.upper()}''); --')",
    ]:
        assert_as_one_table(db, top(query))


def test_each_shard_ranks_in_its_index_and_returns_at_most_the_limit(db, sharded):
    query = f"'{sharded.words[0]} {sharded.words[39]}'"
    match, score = f"FROM docs d WHERE d @@@ {query}", f"bm25_score(d, {query})"
    for statement in [
        top(query),
        top(query, filter="AND likes < 700 AND tenant <> 1"),
        top(query, filter="AND seen > now() - interval '1 year' AND mood = 'glad'"),
        f"SELECT {score} s {match} ORDER BY s DESC LIMIT 4 OFFSET 6",
        f"SELECT {score} * ln(2 + likes) s {match} ORDER BY s DESC LIMIT 10",
        f"SELECT body <@> {query} s FROM docs ORDER BY s LIMIT 10",
        f"SELECT bm25_score(d, {query}, k1 => 0.3, weights => '{{1, 7}}') s {match}"
        " ORDER BY s DESC LIMIT 10",
    ]:
        with sharded.logs() as logs:
            assert_as_one_table(db, statement)
        returned = [int(n) for log in logs for n in re.findall(r"Limit .*actual rows=(\d+)", log)]
        assert max(returned) == 10, statement
        assert any("BM25 Ranked" in log for log in logs), statement


def test_other_statements_are_right_too(db, sharded):
    query = f"'{sharded.words[3]} {sharded.words[36]}'"
    match, score = f"FROM docs d WHERE d @@@ {query}", f"bm25_score(d, {query})"
    for statement in [
        f"SELECT count(*) {match}",
        f"SELECT max({score}) {match} AND now() > '2000-01-01' AND (likes < 9 OR random() < 2)",
        f"SELECT tenant, max({score}) {match} GROUP BY tenant ORDER BY tenant LIMIT 2",
        f"SELECT DISTINCT likes / 100 n {match} ORDER BY n LIMIT 5",
        f"SELECT id {match} AND {score} > 4 ORDER BY id",
        f"SELECT id {match} AND NOT title @@@ {query} ORDER BY id DESC LIMIT 7",
        f"SELECT id, {score} s {match} AND id::text::int < 900 ORDER BY s DESC, id LIMIT 10",
        f"SELECT {score} s {match} ORDER BY s DESC LIMIT NULL",
        f"SELECT id, bm25_explain(d, {query}), bm25_highlight(body, {query}) {match}"
        f" ORDER BY {score} DESC, id LIMIT 3",
        f"SELECT bm25_statistics(d, bm25_prefix('{sharded.words[3][:2]}')) FROM docs d LIMIT 1",
        f"({top(query)}) UNION ALL ({top(repr(sharded.words[0]))}) ORDER BY score, id",
        f"SELECT id, score, n FROM ({top(query)}) best, generate_series(1, 2) n ORDER BY id, n",
        f"WITH t AS ({top(query)}) SELECT id, rank() OVER (ORDER BY score) FROM t ORDER BY id",
    ]:
        assert_as_one_table(db, statement)


def test_a_null_query_finds_nothing(db):
    assert db.rows(top("NULL::text")) == []


def test_functions_cursors_and_copies(db, sharded):
    word = sharded.words[38]
    expected = db.rows(top(repr(word), "whole"))
    with db.transaction(force_rollback=True):
        db.execute(f"""
            CREATE FUNCTION pg_temp.search(words text) RETURNS TABLE (key int, points float8)
                LANGUAGE plpgsql AS $$ BEGIN RETURN QUERY {top("words")}; END $$;
            DECLARE best CURSOR FOR {top(repr(word))};
            CREATE TEMP TABLE kept AS {top(repr(word))};
            INSERT INTO kept SELECT * FROM ({top(repr(word))}) best;
            CREATE VIEW shown AS {top(repr(word))}""")
        for _ in range(8):
            assert db.rows(f"SELECT * FROM pg_temp.search('{word}')") == expected
        assert db.rows("FETCH ALL FROM best") == db.rows("TABLE shown") == expected
        assert db.rows("TABLE kept") == expected * 2


def test_a_partial_index_on_an_expression(db, sharded):
    index = "USING bm25 (pg_catalog.reverse(title)) WHERE likes < 500"
    if sharded.engine == "postgres_fdw":
        for shard in sharded.shards:
            with shard.connect() as remote:
                remote.execute(f'CREATE INDEX ON "Docs" {index}')
    query = repr(sharded.words[1][::-1])
    with db.transaction(force_rollback=True):
        for table in ("docs", "whole"):
            db.execute(f"CREATE INDEX ON {table} {index}")
        if sharded.engine == "postgres_fdw":
            # The statement that gathers statistics must not be led to the caller's functions.
            db.execute("""CREATE FUNCTION public.reverse(text) RETURNS text RETURN 'other';
                SET LOCAL search_path = public, pg_catalog""")
        assert_as_one_table(
            db,
            f"""SELECT id, bm25_score(pg_catalog.reverse(title), {query}) s FROM docs
            WHERE pg_catalog.reverse(title) @@@ {query} AND likes < 500
            ORDER BY s DESC, 1 LIMIT 9""",
        )


def test_a_prepared_statement_sees_new_rows(db, sharded):
    word = sharded.words[20]
    db.execute(f"PREPARE fixed AS {top(repr(word))}; PREPARE open (text) AS {top('$1')}")
    with db.transaction(force_rollback=True):
        for number in range(8):
            for table in ("docs", "whole"):
                db.execute(f"INSERT INTO {table} VALUES (-1, '', '{word} a', {number % 3})")
            expected = db.rows(top(repr(word), "whole"))
            assert db.rows("EXECUTE fixed") == db.rows(f"EXECUTE open ('{word}')") == expected
    for table in ("docs", "whole"):
        db.execute(f"VACUUM (INDEX_CLEANUP on) {table}")
    if sharded.engine == "postgres_fdw":
        for shard in sharded.shards:
            with shard.connect() as remote:
                remote.execute("VACUUM (INDEX_CLEANUP on)")


def test_one_tenant_is_searched_on_its_shard_alone(db, sharded):
    word = sharded.words[39]
    table = "docs_0" if sharded.engine == "postgres_fdw" else "docs"
    own = Reference({key: texts for key, *texts, tenant, _, _, _ in sharded.rows if tenant == 0})
    with sharded.logs() as logs:
        found = db.rows(top(repr(word), table, "AND tenant = 0"))
    assert_top(found, own.scores(word, weights=[2, 1]), 10)
    assert sorted("bm25_" in log for log in logs) == [False, True]


def test_carried_statistics_give_one_tenant_the_whole_tables_scores(db, sharded):
    word = sharded.words[39]
    total = db.value(f"SELECT bm25_statistics(docs, '{word}')::text FROM docs LIMIT 1")
    with sharded.logs() as logs:
        found = db.rows(top(f"bm25_with_statistics('{word}', '{total}')", "docs", "AND tenant = 0"))
    assert found == db.rows(top(repr(word), "whole", "AND tenant = 0"))
    assert sorted("bm25_" in log for log in logs) == [False, True]


def test_a_shard_that_is_down_fails_the_search(db, sharded):
    statement = top(repr(sharded.words[39]))
    assert_as_one_table(db, statement)
    with sharded.second_shard_down():
        for _ in range(2):
            with pytest.raises(psycopg.OperationalError, match="connect"):
                db.rows(statement)
    assert_as_one_table(db, statement)


@only_on("postgres_fdw")
def test_foreign_shards_work_at_the_same_time(db, sharded):
    query = repr(sharded.words[0])
    gathering = f"SELECT bm25_shard_statistics(docs, bm25_any({query})) FROM docs"
    for statement, rows in [(top(query), 10), (gathering, 1)]:
        scans = db.plan(statement, analyze=True).nodes("Foreign Scan")
        assert [(scan["Async Capable"], scan["Actual Rows"]) for scan in scans] == [
            (True, rows)
        ] * 2


@only_on("postgres_fdw")
def test_any_statement_on_foreign_shards(db, sharded):
    a, b = sharded.words[2], sharded.words[37]
    score = f"bm25_score(d, '{a}')"
    for statement in [
        top(repr(b), filter="AND tenant = 0"),
        f"SELECT q, b.* FROM unnest('{{{a}, {b}}}'::text[]) q, LATERAL ({top('q')}) b"
        " ORDER BY 1, 2",
        f"SELECT d.id, {score} s FROM docs d JOIN generate_series(1, 3000, 7) n ON n = d.id"
        f" WHERE d @@@ '{a}' ORDER BY s DESC, 1 LIMIT 10",
        f"SELECT count(*) OVER (), {score} s FROM docs d WHERE d @@@ '{a}' ORDER BY s DESC LIMIT 3",
        f"SELECT bm25_score(d, '{a}', k1 => 0) s FROM docs d WHERE d @@@ '{a}'"
        " ORDER BY s DESC FETCH FIRST 2 ROWS WITH TIES",
        f"SELECT d::text FROM docs d WHERE d @@@ '{a}' ORDER BY {score} DESC, id LIMIT 5 FOR SHARE",
    ]:
        assert_as_one_table(db, statement)
    assert db.rows(top(f"bm25_using('{b}', 'docs_search')")) == db.rows(top(repr(b), "whole"))
    db.execute(f"SET plan_cache_mode = force_generic_plan; PREPARE top (text) AS {top('$1')}")
    for word in (a, b):
        assert db.rows(f"EXECUTE top ('{word}')") == db.rows(top(repr(word), "whole"))
    assert db.rows("EXECUTE top (NULL)") == []


@only_on("postgres_fdw")
def test_a_delete_removes_only_what_matches(db, sharded):
    with db.transaction(force_rollback=True):
        for table in ("docs", "whole"):
            db.execute(f"DELETE FROM {table} WHERE body @@@ '{sharded.words[5]}'")
        assert_as_one_table(db, "SELECT id FROM docs ORDER BY id")


@only_on("postgres_fdw")
def test_local_partitions_beside_foreign_ones(db, sharded, text):
    rows = [
        (-key, title, f"{body} {sharded.words[9]}", 3) for key, title, body in text.documents(50)
    ]
    with db.transaction(force_rollback=True):
        db.execute(f"""CREATE TABLE docs_3 PARTITION OF docs FOR VALUES IN (3);
            ALTER TABLE whole RENAME TO kept; CREATE TABLE whole AS TABLE kept;
            CREATE INDEX ON whole {INDEX}""")
        for table in ("docs", "whole"):
            db.load(f"{table} (id, title, body, tenant)", rows)
        assert_as_one_table(db, top(repr(sharded.words[9])))


@only_on("postgres_fdw")
@pytest.mark.parametrize("option", ["'k1', '2'", "'language', 'german'", "'stopwords', 'fox'"])
def test_shards_with_other_options_are_refused(db, option):
    for statement in (top("'red fox'"), "SELECT count(*) FROM docs WHERE docs @@@ 'red fox'"):
        with raises("22023", "same text columns, options"), db.transaction():
            db.execute(f"SELECT bm25_set_option('docs_search', {option}); {statement}")


@only_on("postgres_fdw")
def test_a_view_lends_its_rights_and_row_security_is_not_ignored(db, sharded):
    query = repr(sharded.words[1])
    expected = db.rows(top(query, "whole"))
    with db.transaction(force_rollback=True):
        db.execute("""CREATE ROLE reader; CREATE VIEW shown AS SELECT id, title, body FROM docs;
            GRANT SELECT ON shown TO reader; SET ROLE reader""")
        assert db.rows(top(query, "shown")) == expected
        db.execute("""RESET ROLE; GRANT SELECT ON docs TO reader;
            CREATE USER MAPPING FOR reader SERVER shard_0
                OPTIONS (user 'postgres', password_required 'false');
            ALTER TABLE docs ENABLE ROW LEVEL SECURITY;
            CREATE POLICY own ON docs USING (tenant = 0); SET ROLE reader""")
        with raises("0A000", "shared_statistics"), db.transaction():
            db.execute(top(query))


@only_on("postgres_fdw")
def test_a_partition_that_cannot_be_asked_is_an_error(db, sharded):
    with db.transaction(force_rollback=True):
        db.execute("""CREATE EXTENSION file_fdw; CREATE SERVER files FOREIGN DATA WRAPPER file_fdw;
            CREATE FOREIGN TABLE docs_file PARTITION OF docs FOR VALUES IN (3)
                SERVER files OPTIONS (program 'echo 0,a,b,3,,,', format 'csv')""")
        with raises("0A000", "bm25_with_statistics"), db.transaction():
            db.execute(top(repr(sharded.words[0])))


@only_on("citus")
def test_a_materialized_view_is_refreshed_rightly_or_not_at_all(db, sharded):
    ranked = top(repr(sharded.words[38]))
    with db.transaction(force_rollback=True):
        db.execute(f"CREATE MATERIALIZED VIEW wrapped AS SELECT * FROM ({ranked}) best")
        db.execute(f"CREATE MATERIALIZED VIEW bare AS {ranked}")
        expected = db.rows("TABLE bare")
        assert expected == db.rows(ranked.replace("docs", "whole"))
        db.execute("REFRESH MATERIALIZED VIEW wrapped")
        with suppress(psycopg.errors.FeatureNotSupported), db.transaction():
            db.execute("REFRESH MATERIALIZED VIEW bare")
        assert db.rows("TABLE bare") == db.rows("TABLE wrapped") == expected


@only_on("citus")
def test_citus_refuses_what_it_would_rank_shard_by_shard(db, sharded):
    word = sharded.words[39]
    score = f"bm25_score(d.body, '{word}')"
    for statement in [
        f"SELECT {score} s FROM docs d JOIN docs e USING (tenant, id) ORDER BY s DESC LIMIT 10",
        f"SELECT s FROM (SELECT {score} s FROM docs d OFFSET 0) scored ORDER BY s DESC LIMIT 10",
        f"SELECT {score} s FROM (TABLE docs) d ORDER BY s DESC LIMIT 10",
        f"SELECT {score} s FROM docs d WHERE id IN (SELECT 1) ORDER BY s DESC LIMIT 10",
        f"INSERT INTO whole (likes) SELECT {score} s FROM docs d ORDER BY s DESC LIMIT 10",
        "SELECT bm25_score(body, title) s FROM docs ORDER BY s DESC LIMIT 10",
    ]:
        with raises("0A000", "cannot rank all the shards") as refusal:
            db.execute(statement)
        advice = refusal.value.diag.message_hint.partition(": ")[2].replace("words", word)
        assert_as_one_table(db, advice.replace("*", "score", 1))
