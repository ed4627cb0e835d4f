"""bm25_evaluate, bm25_tune, and the numbers of other BM25 libraries."""

import statistics

import bm25s
import pytest
import pytrec_eval
from harness import Reference, raises

MEASURES = ["ndcg_cut_5", "recip_rank", "recall_5", "map"]


def load(db, documents, judgments):
    db.execute("""CREATE TABLE docs (id int PRIMARY KEY, title text, body text);
        CREATE TABLE judgments (query text, key int, grade int)""")
    db.load("docs", documents)
    db.load("judgments", judgments)
    db.execute("CREATE INDEX docs_search ON docs USING bm25 (title, body)")
    return Reference({key: texts for key, *texts in documents})


@pytest.mark.parametrize(
    ("arguments", "parameters"),
    [
        ("", {}),
        (", k1 => 0", {"k1": 0}),  # nearly every score is tied
        (", b => 0.2, weights => '{4, 1}'", {"b": 0.2, "weights": [4, 1]}),
        (", variant => 'bm25l', delta => 2", {"variant": "bm25l", "delta": 2}),
    ],
)
def test_evaluate_agrees_with_trec_eval(db, rng, text, arguments, parameters):
    documents = text.documents(200)
    queries = sorted({text.query() for _ in range(25)})
    qrels = {
        query: {str(key): rng.choice([0, 0, 1, 2, 3]) for key in rng.sample(range(1, 220), 40)}
        for query in [*queries, "unheard"]
    }
    qrels[text.vocabulary[0] + " irrelevant"] = {"1": 0}
    rows = [(query, key, grade) for query in qrels for key, grade in qrels[query].items()]
    reference = load(db, documents, [*rows, *rows[:50], (None, 1, 1), ("unheard", None, 1)])

    run = {
        query: {str(key): score for key, score in reference.scores(query, **parameters).items()}
        for query in qrels
    }
    measured = pytrec_eval.RelevanceEvaluator(qrels, MEASURES).evaluate(run)
    expected = {q: [measured[q][name] if run[q] else 0 for name in MEASURES] for q in qrels}
    expected[None] = [statistics.mean(column) for column in zip(*expected.values(), strict=True)]

    found = db.rows(f"SELECT * FROM bm25_evaluate('docs_search', 'judgments', k => 5{arguments})")
    assert [query for query, *_ in found] == [None, *sorted(qrels)]
    for query, *measures in found:
        assert measures == pytest.approx(expected[query], abs=1e-9), query


def test_evaluate_keeps_names_as_names(db):
    db.execute("""
        CREATE SCHEMA "a'b";
        CREATE TABLE "a'b"."x; y" ("k""%s" uuid, d text, q text, query text, shown boolean);
        INSERT INTO "a'b"."x; y" VALUES (md5('1')::uuid, 'fox fox', '', '', false),
            (md5('2')::uuid, 'fox', '', '', true), (md5('3')::uuid, 'a fox', '', '', true);
        CREATE INDEX "I'%1$s" ON "a'b"."x; y" USING bm25 (d) WHERE shown;
        CREATE VIEW "J j" AS SELECT 'fox''); --' AS query, upper(md5('3')) AS key, 0.5 AS grade""")
    names = ['''"a'b"."I'%1$s"''', '"J j"', 'k"%s']
    overall = "SELECT mrr, recall FROM bm25_evaluate(%s, %s, key_column => %s{}) LIMIT 1"
    assert db.rows(overall.format(""), names) == [(0.5, 1)]
    assert db.rows(overall.format(", k => 1, depth => 1"), names) == [(0, 0)]


def test_mistakes_are_explained(db):
    load(db, [(1, "fox", "fox")], [("fox", 1, 1)])
    for call, sqlstate, message in [
        ("bm25_evaluate('docs_pkey', 'judgments')", "42809", "not a bm25 index"),
        ("bm25_tune('docs', 'judgments')", "42809", "not a bm25 index"),
        ("bm25_tune(NULL, 'judgments')", "22004", "must not be null"),
        ("bm25_evaluate('docs_search', 'docs')", "42703", "query, key and grade"),
        ("bm25_evaluate('docs_search', 'judgments', key_column => 'no')", "42703", 'column "no"'),
        ("bm25_evaluate('docs_search', 'judgments', k => 0)", "22023", "1 or more"),
        ("bm25_evaluate('docs_search', 'judgments', b => 2)", "22023", "between 0 and 1"),
        ("bm25_tune('docs_search', 'judgments')", "22023", "at least 10 queries"),
    ]:
        with raises(sqlstate, message):
            db.execute(f"SELECT * FROM {call}")
    db.execute("ALTER TABLE docs DROP CONSTRAINT docs_pkey")
    with raises("42703", "(?s)no primary key.*key_column"):
        db.execute("SELECT * FROM bm25_evaluate('docs_search', 'judgments')")


def test_evaluate_runs_with_the_callers_rights(db):
    load(db, [(1, "fox", "fox"), (2, "", "a fox")], [("fox", 2, 1)])
    mrr = "SELECT mrr FROM bm25_evaluate('docs_search', 'judgments') LIMIT 1"
    assert db.value(mrr) == 0.5
    with db.transaction(force_rollback=True):
        db.execute("CREATE ROLE analyst; GRANT SELECT ON judgments TO analyst; SET ROLE analyst")
        with raises("42501", "docs"), db.transaction():
            db.execute(mrr)
        db.execute("""RESET ROLE; GRANT SELECT ON docs TO analyst;
            ALTER TABLE docs ENABLE ROW LEVEL SECURITY; CREATE POLICY p ON docs USING (id = 2);
            SET ROLE analyst""")
        assert db.value(mrr) == 1


def title_or_body(text, relevant):
    """For each of 20 words, one row has it in its title and another, twice, in its body."""
    documents, judgments = [], []
    for number, word in enumerate(text.vocabulary[:20]):
        documents.append((2 * number, f"{word} pad", "pad pad pad"))
        documents.append((2 * number + 1, "pad pad", f"{word} {word} pad"))
        judgments.append((word, 2 * number + (relevant == "body"), 1))
    return documents, judgments


def tuned(db, documents, judgments):
    load(db, documents, judgments)
    columns = "ndcg_before, ndcg_after, summary, statement"
    return db.rows(f"SELECT {columns} FROM bm25_tune('docs_search', 'judgments')")[0]


def test_tune_gives_a_statement_that_brings_its_gain(db, text):
    before, after, summary, statement = tuned(db, *title_or_body(text, relevant="title"))
    ndcg = "SELECT ndcg FROM bm25_evaluate('docs_search', 'judgments') WHERE query IS NULL"
    assert (before, after) == pytest.approx((0.6309, 1), abs=1e-4)
    assert "clear gain" in summary
    assert db.value(ndcg) == pytest.approx(before)
    db.execute(statement)
    assert db.value(ndcg) == pytest.approx(1)


def test_tune_gives_a_statement_for_a_partitioned_index_in_any_schema(connect, new_database, text):
    db = connect(new_database("TEMPLATE template0 ENCODING 'LATIN1' LOCALE 'C'"))
    db.execute("""CREATE SCHEMA "Ext"; CREATE EXTENSION bm25 SCHEMA "Ext";
        CREATE TABLE docs (id int PRIMARY KEY, title text, body text) PARTITION BY RANGE (id);
        CREATE TABLE low PARTITION OF docs FOR VALUES FROM (0) TO (9);
        CREATE TABLE high PARTITION OF docs DEFAULT;
        CREATE INDEX "l'été" ON docs USING bm25 (title, body);
        CREATE TABLE judgments (query text, key int, grade int)""")
    documents, judgments = title_or_body(text, relevant="title")
    db.load("docs", documents)
    db.load("judgments", judgments)
    names = ['"l\'été"', "judgments"]
    db.execute(db.value('SELECT statement FROM "Ext".bm25_tune(%s, %s)', names))
    assert db.value('SELECT ndcg FROM "Ext".bm25_evaluate(%s, %s) LIMIT 1', names) == 1


def test_tune_says_when_there_is_no_gain(db, text):
    before, after, summary, statement = tuned(db, *title_or_body(text, relevant="body"))
    assert (before, after, statement) == (1, 1, None)
    assert "no gain" in summary


@pytest.mark.parametrize(("k1", "b"), [(1.2, 0.75), (0.9, 0.4), (2, 1)])
def test_scores_are_those_of_bm25s_times_k1_plus_1(db, text, k1, b):
    bodies = [text.words(1, 60) for _ in range(300)]
    load(db, [(key, None, body) for key, body in enumerate(bodies)], [])
    model = bm25s.BM25(method="lucene", k1=k1, b=b, dtype="float64")
    model.index([body.split() for body in bodies], show_progress=False)
    for query in (text.query() for _ in range(10)):
        scores = "SELECT bm25_score(body, %s, %s, %s) FROM docs ORDER BY id"
        expected = model.get_scores(query.split()) * (k1 + 1)
        assert db.column(scores, [query, k1, b]) == pytest.approx(list(expected), rel=1e-6)
