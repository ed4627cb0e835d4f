"""Text reaches the index from every searchable type and server encoding."""

import pytest
from harness import raises
from harness.matching import found


def fill(db, column_type, values):
    db.execute(f"CREATE TABLE texts (id serial, body {column_type})")
    db.load("texts (body)", [[value] for value in values])
    db.execute("CREATE INDEX texts_search ON texts USING bm25 (body)")


@pytest.mark.parametrize(
    ("column_type", "with_fox", "without"),
    [
        ("varchar(20)", "red fox", "dog"),
        ("char(20)", "red fox", "dog"),
        ("citext", "Red FOX", "dog"),
        ("label", "red fox", "dog"),
        ("text[]", "{{a,NULL},{b,fox}}", "{}"),
        ("citext[]", "{a,Fox}", "{NULL}"),
        ("label[]", "{a,fox}", "{dog}"),
        ("labels", "{a,fox}", "{dog}"),
        ("labels[]", '{"{a}","{b,fox}"}', '{"{dog}"}'),
        ("jsonb", '{"a": [1, {"b": [null, "red fox"]}]}', '{"fox": 1, "b": true}'),
        ("jsonb", '"fox"', "null"),
        ("jsonb[]", '{1,"[\\"fox\\"]"}', "{1}"),
    ],
)
def test_searchable_types(db, column_type, with_fox, without):
    db.execute("""CREATE EXTENSION citext;
        CREATE DOMAIN label AS varchar(30); CREATE DOMAIN labels AS label[]""")
    fill(db, column_type, [without, with_fox, None])
    db.load("texts (body)", [[with_fox], [without]])
    assert found(db, "'fox'") == [2, 4]


@pytest.mark.parametrize(
    ("column_type", "form"), [("text", "%s"), ("text[]", "{%s}"), ("jsonb", '["%s"]')]
)
def test_compressed_and_external_values(db, text, column_type, form):
    fill(db, column_type, [form % ("dog " * 5000 + "fox"), form % (text.words(20_000) + " fox")])
    assert found(db, "'fox'") == [1, 2]


def test_a_column_has_at_most_three_million_texts(db):
    fill(db, "text[]", [])
    insert = "INSERT INTO texts (body) VALUES (array_fill(''::text, ARRAY[%s]) || 'fox'::text)"
    db.execute(insert, [2_999_999])
    with raises("54000", "too many texts"):
        db.execute(insert, [3_000_000])
    assert found(db, "'fox'") == [1]


@pytest.mark.parametrize(
    ("encoding", "word"),
    [("LATIN1", "Ærø"), ("WIN1251", "Лиса"), ("EUC_JP", "東京"), ("SQL_ASCII", "Лиса")],
)
def test_server_encodings(connect, new_database, encoding, word):
    db = connect(new_database(f"TEMPLATE template0 ENCODING '{encoding}' LOCALE 'C'"))
    db.execute("CREATE EXTENSION bm25")
    # The third is converted in many pieces, some of which end inside a character.
    fill(db, "text", [f"a {word}", "dog", f"{word} x " * 3000 + "fox"])
    assert found(db, "%s", [word.lower()]) == [1, 3]
    assert found(db, "'fox'") == [3]
    is_marked = "bm25_highlight(body, 'fox') = replace(body, 'fox', '<b>fox</b>')"
    assert db.value(f"SELECT {is_marked} FROM texts WHERE id = 3")


@pytest.mark.parametrize("encoding", ["WIN1252", "SQL_ASCII"])
def test_a_byte_with_no_meaning_separates_words(connect, new_database, encoding):
    db = connect(new_database(f"TEMPLATE template0 ENCODING '{encoding}' LOCALE 'C'"))
    db.execute("CREATE EXTENSION bm25")
    fill(db, "text", ["dog"])
    db.execute(r"INSERT INTO texts (body) VALUES (E'red\x81fox')")
    assert found(db, "'red'") == found(db, "'fox'") == [2]
