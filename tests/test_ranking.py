"""The ranked scan gives the formula's best rows, and does little work for them."""

import json
import math

import pytest
from harness import assert_top, raises
from harness.searching import TOP, Posts, analysing_no_text, fetches, same_without_indexes, scans


@pytest.fixture
def posts(db, text):
    return Posts(db, text)


def assert_ranks(db, posts, query, k=10):
    assert_top(db.rows(TOP, {"q": query, "k": k}), posts.reference().scores(query), k)


def test_any_parameters_are_exact_on_the_ranked_scan(db, rng, text, posts):
    reference = posts.create(4000, "(title, body)").reference("body", "title")
    sql = """SELECT id, bm25_score((body, title), %(query)s, %(k1)s::float8, %(b)s::float8,
            %(weights)s::float8[], %(variant)s, %(delta)s::float8) AS s
        FROM posts WHERE (body, title) @@@ %(query)s ORDER BY s DESC LIMIT """
    for _ in range(25):
        given = {
            "query": text.query(),
            "k1": rng.choice([0, 0.4, 1.2, 30, math.inf]),
            "b": rng.choice([0, 0.75, 1]),
            "weights": [rng.uniform(0.1, 5), 1.0],
            "variant": rng.choice(["bm25", "bm25+", "bm25l"]),
            "delta": rng.choice([None, 0.2]),
        }
        k = rng.choice([1, 10, 300])
        assert_top(db.rows(f"{sql}{k}", given), reference.scores(**given), k)
        assert fetches(db, f"{sql}{k}", given) <= k


def test_a_first_statement_is_ranked_and_explained(db, connect, text, posts):
    posts.create(6000)
    query = f"{text.vocabulary[0]} {text.vocabulary[150]}"
    (scan,) = scans(connect(), TOP, {"q": query, "k": 5})
    assert (scan["Index"], scan["Heap Fetches"]) == ("posts_search", 5)
    assert "bm25_match" in scan["Index Cond"] and "bm25_score" in scan["Order By"]
    assert scan["Posting Blocks"] > 0
    assert 5 <= scan["Rows Scored"] < len(posts.reference().scores(query)) / 10


def test_a_short_row_among_long_ones_and_a_long_query(db, text, posts):
    posts.create(0)
    long_rows = [(None, text.words(300)) for _ in range(600)]
    posts.add_texts([*long_rows[:450], (None, text.vocabulary[2]), *long_rows[450:]])
    db.execute("REINDEX TABLE posts")
    for query in (text.vocabulary[2], text.words(8), text.words(40)):
        assert_ranks(db, posts, query)


def test_later_rows_shift_the_average_length_tenfold(db, text, posts):
    posts.create(0).add_texts([(None, text.words(2, 8)) for _ in range(2000)])
    db.execute("REINDEX TABLE posts")
    posts.add_texts([(None, text.words(400)) for _ in range(300)])
    for _ in range(5):
        assert_ranks(db, posts, text.query())


def test_a_new_word_counts_at_once_and_a_merge_changes_nothing(db, text, posts):
    posts.create(500).add_texts([(None, "quokka " * count + text.words(5)) for count in (1, 2, 3)])
    search = {"q": f"quokka {text.vocabulary[5]}", "k": 50}
    assert_ranks(db, posts, search["q"], 50)
    before = db.rows(TOP, search)
    db.execute("SELECT bm25_optimize('posts_search')")
    assert db.rows(TOP, search) == before


def test_two_ways_to_ask_one_thing_score_alike(db, text, posts):
    posts.create(800)
    first, second = text.vocabulary[3], text.vocabulary[20]
    built = f"bm25_or(bm25_any('{first}'), bm25_any('{second}'))"
    plain = db.rows(TOP, {"q": f"{first} {second}", "k": 100})
    assert db.rows(TOP % {"q": built, "k": 100}) == plain != []


@pytest.mark.parametrize("query", ["bm25_prefix('quok')", "bm25_any('quokak', typos => 1)"])
def test_a_completion_or_correction_has_a_real_score(db, posts, query):
    posts.create(300).add_texts([(None, "quokka quokka"), (None, "quokka and more besides")])
    (first, best), (_, second) = same_without_indexes(db, TOP % {"q": query, "k": 10})
    assert first == 301 and best > second > 0


def test_an_empty_table(db, posts):
    posts.create(0)
    for setting in ("on", "off"):
        with db.settings(enable_seqscan=setting):
            assert db.rows(TOP, {"q": "fox", "k": 10}) == []
            assert db.value("SELECT count(*) FROM posts WHERE body @@@ 'fox'") == 0
    score = db.value("SELECT bm25_score('a fox', bm25_using('fox', 'posts_search'))")
    assert score == pytest.approx(math.log(2))


def test_counts_beyond_32_bits(db, posts):
    """No test can load so much, but a query can carry the statistics of such a collection."""
    posts.create(0).add_texts([(None, "fox fox dog")])
    statistics = db.value("SELECT bm25_statistics(body, 'fox') FROM posts")
    counts = statistics["counts"]
    (field,), (unit,) = counts["fields"], counts["units"]
    counts["rows"] = field["rows"] = unit["rows"] = 2**34
    field["words"], unit["terms"] = 3 * 2**34, [2**33]
    query = f"bm25_with_statistics('fox', '{json.dumps(statistics)}')"
    assert db.rows(TOP % {"q": query, "k": 1}) == [(1, pytest.approx(math.log(2) * 4.4 / 3.2))]


def test_a_prepared_score_of_a_literal_follows_the_statistics(db, posts):
    posts.create(200)
    db.execute("""SET plan_cache_mode = force_generic_plan;
        PREPARE literal AS SELECT bm25_score('quokka', bm25_using('quokka', 'posts_search'));
        CREATE FUNCTION in_plpgsql() RETURNS float8 LANGUAGE plpgsql
        AS $$ BEGIN RETURN bm25_score('quokka', bm25_using('quokka', 'posts_search')); END $$""")
    with db.transaction():
        for _ in range(3):
            posts.add_texts([(None, "quokka")])
            expected = pytest.approx(max(posts.reference().scores("quokka").values()))
            assert db.value("EXECUTE literal") == db.value("SELECT in_plpgsql()") == expected


@pytest.mark.parametrize(
    "key",
    [
        "{body} * ln(2 + stars) DESC",
        "sqrt(stars) * {body} DESC NULLS LAST",
        "{body} + 0.01 * coalesce(stars, 0) DESC",
        "{body} * CASE WHEN tenant = 7 THEN 2 ELSE 1 END DESC",
        "{body} * exp(-id / 2000.0) DESC",
        "{body} * (1 + sin(id)) DESC",
        "{body} + 2 * {title} DESC",
        "greatest(3 * {title}, {body}) DESC",
        "(greatest({title}, {body}) + {body}) * ln(2 + stars) DESC",
        "-{body} ASC",
    ],
)
def test_signals_and_sums_are_ranked_in_the_index(db, text, posts, key):
    posts.create(3000, "(title, body, tenant, stars, id)")
    db.execute("UPDATE posts SET stars = NULL WHERE id % 400 = 0")
    db.execute("VACUUM posts")
    query = f"'{text.vocabulary[1]} {text.vocabulary[30]}'"
    key = key.format(**{field: f"bm25_score({field}, {query})" for field in ("title", "body")})
    value = key.rsplit(" DESC" if " DESC" in key else " ASC")[0]
    sql = f"SELECT {value} FROM posts WHERE posts @@@ {query} ORDER BY {key} LIMIT 20"
    same_without_indexes(db, sql)
    with analysing_no_text(db):
        assert fetches(db, sql) == 20


def test_a_signal_fails_only_on_a_row_that_is_returned(db, text, posts):
    posts.create(2000, "(body, stars)")
    sql = """SELECT id FROM posts WHERE body @@@ %(q)s {}
        ORDER BY bm25_score(body, %(q)s) * ln(stars) DESC, id LIMIT 10"""
    search = {"q": text.vocabulary[0]}
    same_without_indexes(db, sql.format("AND stars + 0 > 0"), search)
    assert fetches(db, sql.format("AND stars + 0 > 0"), search) < 200
    with raises("2201E"):
        db.execute(sql.format(""), search)


def test_an_explanation_adds_up_for_every_kind_of_query(db, text, posts):
    posts.create(300, "(title, body) WITH (weights = '2, 1', b = '0.3, 0.8')")
    common, other = text.vocabulary[:2]
    for query in (
        f"bm25_phrase('{common} {other}', 3)",
        f"bm25_prefix('{common[:3]}')",
        f"bm25_any('{common[:-1]}x', typos => 1)",
        f"bm25_parse('{common}^2 title:{other} -{text.vocabulary[9]}')",
    ):
        for variant, shift, floor in (("bm25", 0, 0), ("bm25+", 0, 1), ("bm25l", 0.5, 0)):
            call = f"(posts, {query}, variant => '{variant}')"
            sql = f"SELECT bm25_score{call}, bm25_explain{call} FROM posts ORDER BY 1 DESC LIMIT 3"
            for score, why in db.rows(sql):
                total = 0
                for term in why["terms"]:
                    x = shift + sum(
                        f["weight"]
                        * f["tf"]
                        / (1 + f["b"] * (f["length"] / f["average_length"] - 1))
                        for f in term["fields"]
                    )
                    idf = math.log((term["rows"] + 1) / (term["df"] + 0.5))
                    total += term["boost"] * idf * (x * (why["k1"] + 1) / (why["k1"] + x) + floor)
                assert why["score"] == score == pytest.approx(total) and score > 0


def test_paging_through_ties(db, posts):
    posts.create(0).add_texts([(None, "fox"), (None, "fox and dog"), (None, "cat")] * 200)
    db.execute("ANALYZE posts")
    sql = "SELECT id FROM posts WHERE body @@@ 'fox' ORDER BY bm25_score(body, 'fox') DESC"
    expected = [*range(1, 600, 3), *range(2, 600, 3)]
    for order in (sql, f"{sql}, id"):
        pages = [f"{order} LIMIT 50 OFFSET {offset}" for offset in range(0, 400, 50)]
        assert [key for page in pages for key in db.column(page)] == expected
        assert fetches(db, pages[0]) <= 201


def test_dead_rows_never_starve_the_limit(db, text, posts):
    posts.create(3000)
    search = {"q": text.vocabulary[0], "k": 1000}
    ranked = db.rows(TOP, search)
    db.execute("DELETE FROM posts WHERE id = ANY (%s)", [[key for key, _ in ranked[:990]]])
    assert db.rows(TOP, search | {"k": 10}) == ranked[990:]


@pytest.mark.parametrize(
    ("call", "sqlstate", "message"),
    [
        ("bm25_score(title, 'x')", "42704", r"CREATE INDEX ON posts USING bm25 \(title\)"),
        ("(title, body) @@@ 'x'", "42704", r"USING bm25 \(title, body\)"),
        ("bm25_score('text', 'x')", "42704", "bm25_using"),
        ("bm25_score(body, bm25_using('x', 'posts_pkey'))", "42704", "posts_pkey"),
        ("(body, body) @@@ 'x'", "42701", "once"),
        ("bm25_score(id, bm25_using('x', 'posts_search'))", "42804", "integer"),
        ("bm25_score(body, 'x', k1 => -1)", "22023", "k1"),
        ("bm25_score(body, 'x', b => 2)", "22023", "between 0 and 1"),
        ("bm25_score(body, 'x', weights => '{1, 2}')", "22023", "each field"),
        ("bm25_score(body, 'x', variant => 'other')", "22023", "bm25l"),
    ],
)
def test_mistakes_are_explained(db, posts, call, sqlstate, message):
    posts.create(200)
    with raises(sqlstate, message):
        db.execute(f"SELECT id FROM posts ORDER BY {call} DESC LIMIT 1")
