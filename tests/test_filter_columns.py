"""Conditions answered inside the index select exactly the rows that Postgres itself selects."""

import pytest
from harness import Database, raises, require_icu
from psycopg import sql

INTEGERS = ["-32768", "-256", "-1", "0", "1", "255", "256", "32767"]
FLOATS = ["-Infinity", "-1e30", "-0.1", "-0", "0", "1e-40", "0.1", "0.5", "Infinity", "NaN", "-NaN"]
NUMERICS = [
    *["-Infinity", "-1e200", "-100", "-10.5", "-10.50", "-10", "-9.99", "-0.001", "0", "0.000"],
    *["1e-300", "0.01", "0.1", "0.10", "0.101", "1", "1.0", "9", "10", "100.00", "Infinity", "NaN"],
]
DATES = ["-infinity", "0044-03-15 BC", "1999-12-31", "2024-03-10", "2024-03-11", "infinity"]
# New York's clocks skip 02:30 on the first day, and show 01:30 twice on the second.
TIMES = [*DATES, "2024-03-10 02:30", "2024-03-10 03:00", "2024-11-03 01:30", "2024-03-09 23:59:59"]
WORDS = ["", " ", "a", "a ", "A", "ab", "B", "b", "é", "É", "z", "中", "long" * 3000]
UUIDS = [digit * 32 for digit in "0178af"]

# A column's type, its values, and the types of what it is compared with.
CASES = {
    "int2": (INTEGERS, {"int2": INTEGERS, "int8": ["-5000000000", "0", "65536"]}),
    "int4": ([*INTEGERS, "-2147483648"], {"int4": INTEGERS, "int8": ["4294967296", "-1"]}),
    "int8": ([*INTEGERS, "9223372036854775807", "-9223372036854775808"], {"int4": INTEGERS}),
    "oid": (["0", "1", "2147483648", "4294967295"], {"oid": ["1", "2147483648"]}),
    "float4": (FLOATS, {"float4": FLOATS, "float8": FLOATS}),
    "float8": (FLOATS, {"float4": FLOATS, "float8": FLOATS}),
    "numeric": (NUMERICS, {"numeric": [*NUMERICS, "-10.501", "99.999"]}),
    "date": ([*DATES, "5000000-01-01"], {"date": DATES, "timestamp": TIMES, "timestamptz": TIMES}),
    "timestamp": (TIMES, {"date": DATES, "timestamp": TIMES, "timestamptz": TIMES}),
    "timestamptz": (TIMES, {"date": DATES, "timestamp": TIMES, "timestamptz": TIMES}),
    "interval": (["-1 day", "24 hours", "1 day", "1 month"], {"interval": ["1 day", "30 days"]}),
    "uuid": (UUIDS, {"uuid": UUIDS}),
    "mood": (["sad", "fine", "glad"], {"mood": ["sad", "fine", "glad"]}),
    "price": (["0.50", "1", "20"], {"numeric": ["0.5", "2"]}),
    "text": (WORDS, {"text": WORDS}),
    "varchar": (WORDS, {"text": WORDS}),
    'text COLLATE "C"': (WORDS, {"text": WORDS}),
    'text COLLATE "en-x-icu"': (WORDS, {"text": WORDS, 'text COLLATE "C"': ["B", "a"]}),
    "text COLLATE case_blind": (WORDS, {"text": WORDS}),
    "citext": (WORDS, {"citext": WORDS}),
    "bpchar": (WORDS, {"bpchar": WORDS}),
}
SEARCH = "SELECT id FROM t WHERE body @@@ 'fox' AND {} ORDER BY bm25_score(body, 'fox') DESC"


def prepare(db: Database, column_type, values):
    """Stores each value in a built segment and again in the pending log, with and without 'fox'."""
    if "icu" in column_type or "case_blind" in column_type:
        require_icu(db)
    if "case_blind" in column_type:
        db.execute("""CREATE COLLATION case_blind
            (provider = icu, locale = 'und-u-ks-level2', deterministic = false)""")
    db.execute(f"""
        SET timezone = 'America/New_York';
        SET enable_seqscan = off;
        CREATE EXTENSION citext;
        CREATE TYPE mood AS ENUM ('sad', 'glad');
        CREATE DOMAIN price AS numeric CHECK (VALUE > 0);
        CREATE TABLE t (id serial, body text, v {column_type})""")
    db.execute("ALTER TYPE mood ADD VALUE 'fine' BEFORE 'glad'")
    rows = [(body, value) for value in [*values, None] for body in ("fox", "dog")]
    db.load("t (body, v)", rows)
    db.execute("CREATE INDEX t_search ON t USING bm25 (body, v bm25_keyword_ops)")
    db.load("t (body, v)", rows)


def assert_answered_in_index(db, condition):
    expected = db.column(f"SELECT id FROM t WHERE body = 'fox' AND {condition} ORDER BY id")
    assert sorted(db.column(SEARCH.format(condition))) == expected, condition[:200]
    plan = db.plan(SEARCH.format(condition))
    is_constant_false = plan.has("Result") and not expected
    assert plan.uses("t_search") or is_constant_false, condition[:200]
    assert not [node for node in plan.nodes() if "Filter" in node], condition[:200]


def literal(value, type_name):
    return f"{sql.quote(value)}::{type_name}"


@pytest.mark.parametrize("column_type", CASES)
def test_comparisons(db, rng, column_type):
    values, operands = CASES[column_type]
    prepare(db, column_type, values)
    assert_answered_in_index(db, "v IS NULL")
    assert_answered_in_index(db, "v IS NOT NULL")
    for operand_type, texts in operands.items():
        literals = [literal(text, operand_type) for text in texts]
        for operator in ("<", "<=", "=", ">=", ">", "<>"):
            for operand in literals:
                assert_answered_in_index(db, f"v {operator} {operand}")
            assert_answered_in_index(db, f"{rng.choice(literals)} {operator} v")
            some = ", ".join(rng.choices(literals, k=3))
            for quantifier in ("ANY", "ALL"):
                assert_answered_in_index(db, f"v {operator} {quantifier} (ARRAY[{some}])")
        low, high = rng.choices(literals, k=2)
        assert_answered_in_index(db, f"v >= {low} AND v < {high}")


def test_lists_with_nulls_and_empty_lists(db):
    prepare(db, "int4", INTEGERS)
    for condition in ("v IN (1, NULL)", "v NOT IN (1, NULL)", "v NOT IN (1, 0)", "v IN (1, 1, 0)"):
        assert_answered_in_index(db, condition)
    assert_answered_in_index(db, "v = ANY ('{}')")
    assert_answered_in_index(db, "v <> ALL ('{}')")


def test_booleans(db):
    prepare(db, "boolean", ["t", "f"])
    for condition in ("v", "NOT v", "v = false", "v <> false", "v > false", "v IS NULL"):
        assert_answered_in_index(db, condition)


@pytest.mark.parametrize(
    ("element", "x", "also_x", "y"),
    [
        ("int4", "1", "1", "-2"),
        ("numeric", "1.0", "1.00", "NaN"),
        ("float8", "0", "-0", "NaN"),
        ("mood", "fine", "fine", "sad"),
        ("text", '""', '""', "b"),
        ("varchar", "a", "a", "A"),
        ("citext", "a", "A", "b"),
    ],
)
def test_arrays(db, element, x, also_x, y):
    lists = ["", "NULL", x, also_x, y, f"{x},{y}", f"{y},NULL", f"{x},{x}", f"{{{x}}},{{{y}}}"]
    arrays = [f"{{{entries}}}" for entries in lists]
    prepare(db, f"{element}[]", arrays)
    assert_answered_in_index(db, "v IS NULL")
    assert_answered_in_index(db, "v IS NOT NULL")
    for array in arrays:
        operand = literal(array, f"{element}[]")
        for condition in (f"v && {operand}", f"v @> {operand}", f"{operand} <@ v"):
            assert_answered_in_index(db, condition)
        for condition in (f"v = {operand}", f"v <@ {operand}", f"({operand})[1] = ALL (v)"):
            expected = db.column(f"SELECT id FROM t WHERE body = 'fox' AND {condition} ORDER BY id")
            assert sorted(db.column(SEARCH.format(condition))) == expected, condition
    assert_answered_in_index(db, f"{literal(y, element)} = ANY (v)")


@pytest.mark.parametrize("column_type", ["int2", "float8", "numeric", "text", "citext", "mood"])
def test_facets_group_equal_values_together(db, column_type):
    prepare(db, column_type, CASES[column_type][0])
    facets = "SELECT v, count(*) FROM t WHERE {} GROUP BY v"
    found, expected = facets.format("body @@@ 'fox'"), facets.format("body = 'fox'")
    assert db.rows(f"(({found}) EXCEPT ({expected})) UNION (({expected}) EXCEPT ({found}))") == []


@pytest.mark.parametrize("column_type", ["int2", "float4", "numeric"])
def test_a_signal_sees_the_value_as_it_was_written(db, column_type):
    prepare(db, column_type, CASES[column_type][0])
    boosted = "bm25_score(body, 'fox') * length(v::text)"
    top = f"SELECT {boosted} s FROM t WHERE {{}} AND v IS NOT NULL ORDER BY s DESC LIMIT 12"
    everything = db.column(f"SELECT {boosted} FROM t WHERE body = 'fox' AND v IS NOT NULL")
    assert db.column(top.format("body @@@ 'fox'")) == sorted(everything, reverse=True)[:12]


@pytest.mark.parametrize(
    ("column_type", "hint"),
    [("json", "jsonb"), ("point", "to text"), ("tsvector", "made from"), ("pair[]", "to text")],
)
def test_a_type_that_cannot_be_compared_is_refused(db, column_type, hint):
    db.execute(f"CREATE TYPE pair AS (x int, y int); CREATE TABLE t (body text, v {column_type})")
    with raises("42804", f'(?s)Column "v".*{hint}'):
        db.execute("CREATE INDEX ON t USING bm25 (body, v)")


@pytest.mark.parametrize("columns", ["id", "id, body bm25_keyword_ops"])
def test_an_index_needs_a_text_column(db, columns):
    db.execute("CREATE TABLE t (id int, body text)")
    with raises("42P17", "needs a text column"):
        db.execute(f"CREATE INDEX ON t USING bm25 ({columns})")
