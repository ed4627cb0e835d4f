"""Living with the extension: creating, dumping, upgrading and dropping it."""

import json
import os
import platform
import re
import shutil
import tomllib

import psycopg
import pytest
from harness import ROOT, Cluster, Database, Reference, assert_top, raises

MEMBERS = """
    FROM pg_depend JOIN pg_extension e ON e.oid = refobjid
    WHERE deptype = 'e' AND refclassid = 'pg_extension'::regclass AND extname = 'bm25'"""


def fill(db, text):
    """Makes an index that has a built part, later rows and deleted ones."""
    rows = text.documents(1500)
    db.execute("CREATE TABLE articles (id int PRIMARY KEY, title text, body text)")
    db.load("articles", rows[:1000])
    db.execute(
        """CREATE INDEX articles_search ON articles USING bm25 (title, body, id)
           WITH (weights = '3, 1', k1 = 0.9)"""
    )
    db.load("articles", rows[1000:-5])
    db.execute("DELETE FROM articles WHERE id % 10 = 0")
    db.execute("VACUUM (ANALYZE, INDEX_CLEANUP on) articles")
    db.load("articles", rows[-5:-1])
    return Reference({id: (title, body) for id, title, body in rows if id % 10})


def check_searches(db, reference, text):
    search = """SELECT id, bm25_score((title, body), %(query)s) AS score FROM articles
                WHERE (title, body) @@@ %(query)s ORDER BY score DESC LIMIT 10"""
    assert db.plan(search, {"query": text.vocabulary[0]}).has("Custom Scan")
    for query in [text.query() for _ in range(10)]:
        hits = db.rows(search, {"query": query})
        assert_top(hits, reference.scores(query, k1=0.9, weights=[3, 1]), 10)


def add_dependents(db, text):
    """Objects that name the index or the extension's table. Returns a query that uses them."""
    common, rare = text.vocabulary[1], text.vocabulary[200]
    db.execute("INSERT INTO bm25_synonyms VALUES ('ours', ARRAY['alias', %s])", [common])
    db.execute(
        f"""ALTER INDEX articles_search SET (synonyms = 'ours');
        CREATE VIEW best AS SELECT id, bm25_score(articles, 'alias {rare}') AS score
            FROM articles WHERE articles @@@ bm25_using('alias', 'articles_search');
        CREATE TABLE saved (query bm25query);
        INSERT INTO saved VALUES (bm25_parse('+alias -{rare} title:{common[:3]}*^2'))"""
    )
    return """SELECT id, score FROM best JOIN articles USING (id), saved
              WHERE (title, body) @@@ query ORDER BY id"""


def definitions(db):
    return db.rows(
        f"""SELECT pg_describe_object(classid, objid, 0),
                   obj_description(objid, classid::regclass::name),
                   (SELECT pg_get_functiondef(oid) || coalesce(proacl::text, '') FROM pg_proc
                    WHERE oid = objid AND classid = 'pg_proc'::regclass AND prokind <> 'a')
            {MEMBERS} ORDER BY 1"""
    )


def test_every_object_has_a_comment(db):
    # The array and row types that Postgres makes by itself are exempt.
    uncommented = db.column(
        f"""SELECT pg_describe_object(classid, objid, 0) {MEMBERS}
            AND obj_description(objid, classid::regclass::name) IS NULL
            AND NOT EXISTS (SELECT FROM pg_type WHERE classid = 'pg_type'::regclass
                            AND oid = objid AND (typelem <> 0 OR typrelid <> 0))"""
    )
    assert len(definitions(db)) > 20
    assert uncommented == []


def test_every_file_states_the_same_version(db):
    meta = json.loads((ROOT / "META.json").read_text())
    assert {
        tomllib.loads((ROOT / "Cargo.toml").read_text())["package"]["version"],
        meta["version"],
        meta["provides"]["bm25"]["version"],
        re.search(r"^## (\S+)", (ROOT / "CHANGELOG.md").read_text(), re.MULTILINE)[1],
    } == {db.value("SELECT extversion FROM pg_extension WHERE extname = 'bm25'")}


@pytest.mark.parametrize("release", sorted(path.name for path in ROOT.glob("sql/*/")))
def test_an_update_from_any_release_equals_a_fresh_install(release, db):
    fresh = definitions(db)
    db.execute(f"DROP EXTENSION bm25; CREATE EXTENSION bm25 VERSION '{release}'")
    db.execute("ALTER EXTENSION bm25 UPDATE")
    assert definitions(db) == fresh

    db.execute("ALTER FUNCTION bm25_tokens COST 12345")
    assert definitions(db) != fresh, "the comparison must notice a changed function"


def test_it_works_in_any_schema(db, connect, text):
    db.execute('DROP EXTENSION bm25; CREATE SCHEMA "Odd Name"')
    db.execute('CREATE EXTENSION bm25 SCHEMA "Odd Name"')
    db.execute('SET search_path = public, "Odd Name"')
    reference = fill(db, text)
    check_searches(db, reference, text)
    add_dependents(db, text)

    hits = connect().rows(
        """SELECT id, "Odd Name".bm25_score(articles, 'alias') AS score FROM articles
           WHERE articles OPERATOR("Odd Name".@@@) "Odd Name".bm25_all('alias')
           ORDER BY score DESC LIMIT 10"""
    )
    assert_top(hits, reference.scores(text.vocabulary[1], k1=0.9, weights=[3, 1]), 10)


def test_an_ordinary_role_indexes_and_searches_read_only(new_cluster, text):
    cluster = new_cluster()
    with Database.open(cluster) as admin:
        admin.execute("CREATE ROLE alice LOGIN; GRANT CREATE ON SCHEMA public TO alice")
    with Database.open(cluster, user="alice") as db:
        reference = fill(db, text)
        db.execute("SELECT bm25_optimize('articles_search'), bm25_check('articles_search')")
        db.execute("SET default_transaction_read_only = on")
        with db.transaction():
            check_searches(db, reference, text)
            assert db.value("SELECT txid_current_if_assigned()") is None


def test_dropping_it_leaves_the_tables_and_it_can_come_back(db, text):
    reference = fill(db, text)
    check_searches(db, reference, text)
    with raises("2BP01", "index articles_search depends"):
        db.execute("DROP EXTENSION bm25")
    create_index = db.value("SELECT pg_get_indexdef('articles_search'::regclass)")

    db.execute("DROP EXTENSION bm25 CASCADE")
    assert db.column("SELECT proname FROM pg_proc WHERE proname LIKE '%bm25%'") == []
    assert db.value("SELECT count(*) FROM (SELECT FROM articles ORDER BY body LIMIT 9) t") == 9

    db.execute(f"CREATE EXTENSION bm25; {create_index}")
    check_searches(db, reference, text)


def test_it_shares_a_server_with_other_libraries(new_cluster, text):
    cluster = new_cluster(shared_preload_libraries="auto_explain, bm25, pg_stat_statements")
    with Database.open(cluster) as db:
        db.execute("CREATE EXTENSION pg_stat_statements; SET auto_explain.log_min_duration = 0")
        check_searches(db, fill(db, text), text)
        assert db.value("SELECT max(calls) FROM pg_stat_statements WHERE query ~ '@@@'") == 10
        db.execute("CREATE DATABASE bare TEMPLATE template0")
    assert "Custom Scan" in cluster.log_text()
    with Database.open(cluster, "bare") as db:
        db.execute("CREATE TABLE t AS SELECT generate_series(1, 99) n; CREATE INDEX ON t (n)")
        assert db.column("SELECT n FROM t WHERE n > 9 ORDER BY sqrt(n) DESC LIMIT 2") == [99, 98]


def diagnostics(db, statement):
    with pytest.raises(psycopg.Error) as caught:
        db.execute(statement)
    fields = psycopg.pq.DiagnosticField
    return {field.name: caught.value.pgresult.error_field(field) for field in fields}


@pytest.mark.parametrize(
    "statement",
    [
        "CREATE TABLE other (n no_such_type)",
        "ALTER TABLE t ADD CONSTRAINT positive CHECK (n > 0)",
        "COPY t FROM PROGRAM 'echo seven'",
        "DO $$ BEGIN PERFORM refuse(); END $$",
        "SELECT * FROM t LIMIT refuse()",
        "SELECT * FROM parted WHERE n = refuse()",
    ],
)
def test_the_errors_of_other_statements_pass_through_unchanged(statement, db, connect):
    db.execute(
        """CREATE TABLE t AS SELECT 0 AS n;
        CREATE TABLE parted (n int) PARTITION BY LIST (n);
        CREATE TABLE part PARTITION OF parted FOR VALUES IN (1);
        CREATE FUNCTION refuse() RETURNS int STABLE LANGUAGE plpgsql AS
            $$ BEGIN RAISE 'no' USING ERRCODE = 'U1234', COLUMN = 'n'; END $$"""
    )
    loaded = connect()
    loaded.execute("LOAD 'bm25'")
    assert diagnostics(loaded, statement) == diagnostics(db, statement)


@pytest.mark.parametrize("jobs", [1, 4])
def test_dump_and_restore(jobs, cluster, db, connect, new_database, text):
    fill(db, text)
    search = add_dependents(db, text)
    db.execute(f"CREATE MATERIALIZED VIEW kept AS {search}")
    before = db.rows(search)
    assert before

    dump, copy = f"{db.info.dbname}.dump", new_database("TEMPLATE template0")
    cluster.run("pg_dump", "--format=custom", f"--file={dump}", db.info.dbname)
    cluster.run("pg_restore", "--exit-on-error", f"--jobs={jobs}", f"--dbname={copy}", dump)

    restored = connect(copy)
    assert restored.rows(search) == before
    assert restored.rows("SELECT * FROM kept ORDER BY id") == before
    restored.execute("SELECT bm25_check('articles_search')")


def test_pg_upgrade_keeps_indexes(cleanup, text):
    """Upgrades from $OLD_PG_CONFIG, or else from this same version."""
    old, new = (
        cleanup.enter_context(Cluster(pg_config).create(initdb=["--data-checksums"]))
        for pg_config in (os.environ.get("OLD_PG_CONFIG"), None)
    )
    index_file = "SELECT md5(pg_read_binary_file(pg_relation_filepath('articles_search')))"
    with Database.open(old.start()) as db:
        db.execute("CREATE EXTENSION bm25")
        reference = fill(db, text)
        search = add_dependents(db, text)
        before = db.rows(search)
        # Postgres 15.20 gives every column an option, pg_attver, that 18.6 predates and refuses.
        db.execute("UPDATE pg_attribute SET attoptions = NULL WHERE attoptions IS NOT NULL")
        db.execute("CHECKPOINT")
        stored = db.value(index_file)
    old.stop()

    places = [f"--old-bindir={old.bindir}", f"--old-datadir={old.data}"]
    try:
        new.run("pg_upgrade", *places, f"--new-datadir={new.data}", "--no-sync")
    finally:
        for log in new.data.glob("pg_upgrade_output.d/*/log/*dump*"):  # kept only on failure
            print(log.read_text()[-1500:])

    with Database.open(new.start()) as db:
        assert db.value(index_file) == stored
        assert db.rows(search) == before != []
        db.execute("ALTER INDEX articles_search RESET (synonyms); ANALYZE articles")
        check_searches(db, reference, text)
        db.execute("INSERT INTO articles VALUES (0, 'upgraded', '')")
        db.execute("SELECT bm25_optimize('articles_search'), bm25_check('articles_search')")
        assert db.column("SELECT id FROM articles WHERE title @@@ 'upgrade'") == [0]


@pytest.mark.release
@pytest.mark.skipif(platform.machine() != "x86_64", reason="AVX2 is a matter for x86-64")
def test_a_cpu_without_avx2_gives_the_same_bits(new_cluster, text):
    cluster = new_cluster()
    common = " ".join(text.vocabulary[:2])
    queries = [f"bm25_parse('{query}')" for query in (f'"{common}"', f"+{common[:3]}* {common}~")]
    queries += [f"'{text.query()}'" for _ in range(10)]
    searches = " UNION ALL ".join(
        f"(SELECT id, bm25_score(articles, {query}) AS score FROM articles"
        f" WHERE articles @@@ {query} AND id > 9 ORDER BY score DESC, id LIMIT 10)"
        for query in queries
    )
    with Database.open(cluster) as db:
        reference = fill(db, text)
        native = db.rows(searches)
    cluster.stop()

    # The emulated Core 2 has neither AVX nor SSE4, and faults on their instructions. Single-user
    # mode, because QEMU 7 misaligns the stack of the signal handlers in which Postgres 15 forks.
    emulator = [shutil.which("qemu-x86_64"), "-cpu", "core2duo"]
    script = f"""CREATE TABLE as_found AS {searches}
        SELECT bm25_optimize('articles_search'), bm25_check('articles_search')
        REINDEX INDEX articles_search
        CREATE TABLE rebuilt AS {searches}
    """
    server = [cluster.bindir / "postgres", "--single", "-c", "exit_on_error=on", "postgres"]
    cluster.run(*emulator, *server, stdin=script)

    with Database.open(cluster.start()) as db:
        assert db.rows("TABLE as_found") == db.rows("TABLE rebuilt") == native != []
        check_searches(db, reference, text)
