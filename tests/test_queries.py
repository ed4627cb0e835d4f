"""The query type, its builders, stop words and synonyms."""

import psycopg
import pytest
from harness import Database, raises
from harness.matching import create_texts, found
from psycopg.adapt import Dumper
from psycopg.pq import Format


def scores(db, query):
    return db.column(f"SELECT bm25_score(body, {query}) FROM texts ORDER BY id")


def test_an_unfinished_stop_word_is_kept(db):
    create_texts(db, ["theory", "the end", "other"])
    assert found(db, "bm25_prefix('the')") == [1, 2]
    assert found(db, "bm25_prefix('end the')") == [2]
    assert found(db, "bm25_prefix('of theo')") == [1]


def test_negation(db):
    create_texts(db, ["cat", "dog", "cats and dogs", "", None, "car dog"])
    assert found(db, "bm25_parse('-cat')") == found(db, "bm25_not('cat')") == [2, 4, 6]
    assert found(db, "bm25_parse('dog NOT cat')") == found(db, "bm25_parse('dog -cat')") == [2, 6]
    assert found(db, "bm25_parse('dog -cat', typos => 1)") == [2, 6]


def test_typos_are_measured_on_words_as_written(db):
    create_texts(db, ["Ines", "Diana", "running", "model x100"])
    assert found(db, "bm25_any('diane', typos => 2)") == [2]
    assert found(db, "bm25_any('runnign', typos => 1)") == [3]
    assert found(db, "bm25_any('x101', typos => 2)") == []


def test_words_are_counted_across_columns(db):
    db.execute("""CREATE TABLE texts (id int, title text, body text);
        INSERT INTO texts VALUES (1, 'red', 'fox'), (2, 'red', 'red'), (3, NULL, 'red fox');
        CREATE INDEX ON texts USING bm25 (title, body)""")
    assert found(db, "bm25_any('red reds fox owl', min_match => 2)", doc="texts") == [1, 3]
    assert found(db, "bm25_phrase('red fox', 9)", doc="texts") == [3]
    assert found(db, "bm25_field('red', 'title')", doc="texts") == [1, 2]
    assert found(db, "bm25_field('red', 'title')") == []
    with raises("42703", "title, body"):
        found(db, "bm25_field('red', 'tilte')")


def test_one_meaning_has_one_score(db):
    create_texts(db, ["the red fox", "red red", "a fox", "the end"])
    expected = scores(db, "'the red fox'")
    assert len(set(expected)) == 4
    for same in (
        "bm25_or(bm25_any('the'), bm25_any('red'), 'fox')",
        "bm25_parse('the red OR (fox)')",
        "bm25_boost('red fox', 1)",
    ):
        assert scores(db, same) == expected


def test_builders_take_text_and_queries_in_any_mix(db):
    create_texts(db, ["red fox", "red", "fox"])
    for query, parameters in [
        ("bm25_and(%s, %s)", ["red", "fox"]),
        ("bm25_and(%s, bm25_all(%s))", ["red", "fox"]),
        ("bm25_and(bm25_not(%s), %s)", ["owl", "red"]),
        ("bm25_and('red', bm25_all('fox'), %s::varchar)", ["fox"]),
        ("bm25_and(VARIADIC %s::text[])", [["red", "fox"]]),
        ("bm25_and(VARIADIC ARRAY[bm25_any('red'), bm25_any('fox')])", None),
    ]:
        assert found(db, f"bm25_and({query}, 'fox')", parameters) == [1], query
    assert db.value("SELECT bm25_or('a', NULL, bm25_any('b'))") is None


def test_text_that_looks_like_a_query_is_words(db):
    create_texts(db, ["fox", "owl"])
    form = db.value("SELECT bm25_not('fox')::text")
    for query in ("%s", "bm25_or(%s, bm25_any(''))", "bm25_boost(%s, 2)"):
        assert found(db, query, [form]) == [1]
    assert found(db, "%s::bm25query", [form]) == [2]


def as_binary_query(db, data):
    class Raw(bytes):
        pass

    class RawDumper(Dumper):
        format = Format.BINARY
        oid = db.value("SELECT 'bm25query'::regtype::oid")

        def dump(self, obj):
            return bytes(obj)

    db.adapters.register_dumper(Raw, RawDumper)
    return db.value("SELECT %b::text", [Raw(data)])


def test_both_forms_round_trip(db):
    query = r"""bm25_using(bm25_or(bm25_boost(bm25_phrase('a "é" \', 2), 0.1), 'b'), 'My Index')"""
    text, binary = db.rows(f"SELECT {query}::text, bm25query_send({query})")[0]
    assert db.value("SELECT %s::bm25query::text", [text]) == text
    assert as_binary_query(db, binary) == text
    for damaged in (
        b"",
        binary[:-1],
        b"\2" + binary[1:],
        binary + b"x",
        binary.replace(b"\xc3", b"\xff"),
    ):
        with raises("22P03"):
            as_binary_query(db, damaged)


def test_bad_queries_are_refused(db):
    create_texts(db, ["fox"])
    for query, sqlstate, message in [
        ("'fox'::bm25query", "22P02", "bm25_parse"),
        ("""'{"query":{"all":{"text":"a","typos":9}}}'::bm25query""", "22023", "between 0 and 2"),
        ("bm25_any('a', min_match => 0)", "22023", "between 1 and"),
        ("bm25_phrase('a', -1)", "22023", "between 0 and 1000"),
        ("bm25_boost('a', 'NaN')", "22023", "between 0 and"),
        ("bm25_and(VARIADIC '{}'::text[])", "22023", "at least one"),
        ("bm25_or(VARIADIC '{}'::bm25query[])", "22023", "at least one"),
        ("bm25_or(bm25_any('a'), 1)", "42804", "argument 2"),
        ("bm25_or(bm25_using('a', 'x'), bm25_using('a', 'y'))", "22023", "one index"),
        ("bm25_not(" * 100 + "'a'" + ")" * 100, "54001", "100 levels"),
        ("bm25_parse(repeat('(', 101) || 'a' || repeat(')', 101))", "54001", "100 levels"),
        ("repeat('[', 1000000)::bm25query", "54001", "100 levels"),
        ("repeat('x ', 100001)", "54000", "100000 words"),
        ("bm25_all(repeat('x', 17000000))", "54000", "16 MB"),
    ]:
        with raises(sqlstate, message):
            db.execute(f"SELECT FROM texts WHERE body @@@ {query}")


def test_queries_just_within_the_limits_run(db):
    create_texts(db, ["fox", "owl"])
    deepest = "bm25_parse(repeat('-(fox ', 100) || '-fox' || repeat(')', 100))"
    assert found(db, deepest) == [2]
    assert found(db, "bm25_not(" * 99 + deepest + ")" * 99) == [1]
    assert found(db, "%s", [" ".join(f"w{n}" for n in range(99_999)) + " fox"]) == [1]


def test_stop_words_change_at_once(db):
    create_texts(db, ["the", "fox", "not"])
    for option, expected in [
        ("RESET (stopwords)", [2, 3]),
        ("SET (stopwords = 'none')", [1, 2, 3]),
        ("SET (stopwords = 'FOX, not')", [1]),
    ]:
        db.execute(f"ALTER INDEX texts_search {option}")
        assert found(db, "'not the fox'") == expected


def test_synonyms_of_several_words(db):
    texts = ["NYC hotels", "hotels in New York", "york has a new hotel", "买计算机", "wifi"]
    create_texts(db, texts, synonyms="s")
    db.execute("""INSERT INTO bm25_synonyms VALUES ('s', '{nyc, new york, NULL, ""}'),
        ('s', '{电脑, 计算机}'), ('s', '{wlan, wi-fi}'), ('other', '{nyc, york}')""")
    assert found(db, "bm25_all('nyc hotel')") == [1, 2]
    assert found(db, "bm25_all('new york hotel')") == [1, 2, 3]
    assert found(db, "bm25_all('york new')") == [2, 3]
    assert found(db, "bm25_all('买电脑')") == [4]
    assert found(db, "'wlan'") == [5]


def test_synonym_edits_are_seen_at_commit_and_not_after_rollback(db, connect):
    create_texts(db, ["sofa", "couch"], synonyms="s")
    editor = connect()
    with db.transaction():
        assert found(db, "'sofa'") == [1]
        with editor.transaction():
            editor.execute("INSERT INTO bm25_synonyms VALUES ('s', '{sofa, couch}')")
            assert (found(editor, "'sofa'"), found(db, "'sofa'")) == ([1, 2], [1])
        assert found(db, "'sofa'") == [1, 2]
    with db.transaction(force_rollback=True):
        db.execute("DELETE FROM bm25_synonyms")
        assert found(db, "'sofa'") == [1]
    search = "SELECT count(*) FROM texts WHERE body @@@ 'sofa'"
    assert db.execute(search, prepare=True).fetchone() == (2,)
    editor.execute("TRUNCATE bm25_synonyms")
    assert db.execute(search, prepare=True).fetchone() == (1,)


def test_synonym_edits_reach_a_standby(new_cluster, new_standby):
    primary = new_cluster()
    with Database.open(primary) as writer:
        create_texts(writer, ["sofa", "couch"], synonyms="s")
        standby = new_standby(primary)
        with Database.open(standby) as reader:
            assert found(reader, "'sofa'") == [1]
            writer.execute("INSERT INTO bm25_synonyms VALUES ('s', '{sofa, couch}')")
            standby.catch_up(primary)
            assert found(reader, "'sofa'") == [1, 2]


def test_any_role_uses_synonyms_but_cannot_edit_them(db):
    create_texts(db, ["couch"], synonyms="s")
    db.execute("INSERT INTO bm25_synonyms VALUES ('s', '{sofa, couch}')")
    with db.transaction(force_rollback=True):
        db.execute("CREATE ROLE reader; GRANT SELECT ON texts TO reader; SET ROLE reader")
        assert found(db, "'sofa'") == [1]
        with pytest.raises(psycopg.errors.InsufficientPrivilege):
            db.execute("DELETE FROM bm25_synonyms")


def test_a_long_phrase_of_one_repeated_word(db):
    create_texts(db, ["ha " * 5000, ("ha " * 499 + "x ") * 10])
    assert found(db, "bm25_phrase(repeat('ha ', 500))") == [1]
    assert found(db, "bm25_phrase(repeat('ha ', 500), slop => 1)") == [1, 2]
