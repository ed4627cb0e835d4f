"""Statistics as a value: made, added up, carried by a query, and checked."""

import json

import pytest
from harness import raises

PARTS = "(SELECT {0} s FROM a LIMIT 1) UNION ALL (SELECT {0} FROM b LIMIT 1) UNION ALL SELECT NULL"


@pytest.fixture
def tables(db, text):
    documents = text.documents(600)
    for table, rows in {"a": documents[:50], "b": documents[50:], "whole": documents}.items():
        db.execute(f"CREATE TABLE {table} (id int, title text, body text)")
        db.load(table, rows)
        db.execute(f"CREATE INDEX ON {table} USING bm25 (title, body)")


@pytest.mark.usefixtures("tables")
def test_parts_score_as_the_whole_with_their_total(db, text):
    a, b = text.vocabulary[1], text.vocabulary[30]
    for query in (f"'{a} {b}'", f"bm25_prefix('{a[:2]}')", f"bm25_parse('title:{a} {b}~')"):
        for document in ("body", "(title, body)"):
            statistics = f"bm25_statistics({document}, {query})"
            total = db.value(f"SELECT bm25_total(s) FROM ({PARTS.format(statistics)}) parts")
            assert total == db.value(f"SELECT {statistics} FROM whole LIMIT 1")

            carried = f"bm25_with_statistics({query}, '{json.dumps(total)}')"
            top = "SELECT id, bm25_score({0}, {1}) s FROM {2} WHERE {0} @@@ {1} ORDER BY s DESC, id"
            found = db.rows(top.format(document, carried, "(TABLE a UNION ALL TABLE b) parts"))
            assert found == db.rows(top.format(document, query, "whole"))
            alone = db.rows(top.format(document, carried, "a") + " LIMIT 3")
            assert alone == [row for row in found if row[0] <= 50][:3]


@pytest.mark.usefixtures("tables")
def test_statistics_do_not_list_the_words_of_a_table(db, text):
    word = text.vocabulary[0]
    value = db.value(f"SELECT bm25_statistics(a, bm25_prefix('{word[:2]}')) FROM a LIMIT 1")
    assert value["counts"]["units"][0]["words"]
    assert word not in json.dumps(value)


@pytest.mark.usefixtures("tables")
def test_bad_statistics_are_refused(db, text):
    word = text.vocabulary[0]
    good = db.value(f"SELECT bm25_statistics(body, '{word}') FROM a LIMIT 1")
    other = db.value("SELECT bm25_statistics(body, 'other') FROM a LIMIT 1")

    def counting(**changes):
        return good | {"counts": good["counts"] | changes}

    for bad, message in [
        *[(value, "invalid statistics") for value in (None, 1, {}, good | {"more": 1})],
        *[(counting(rows=rows), "invalid statistics") for rows in (-1, 0.5, 2**64, "1", 0)],
        (counting(units=[{"rows": 1, "terms": [2], "words": {}}]), "larger than the whole"),
        (counting(units=[]), "different search"),
        (counting(fields=[]), "different search"),
        (other, "different search"),
    ]:
        carried = f"bm25_with_statistics('{word}', '{json.dumps(bad)}')"
        for statement in [
            f"SELECT bm25_score(body, {carried}) FROM a",
            f"SELECT count(*) FROM a WHERE body @@@ {carried}",
            f"SELECT bm25_total(s) FROM (VALUES ('{json.dumps(good)}'::jsonb),"
            f" ('{json.dumps(bad)}')) parts (s)",
        ]:
            with raises("22023", message):
                db.execute(statement)

    largest = counting(rows=2**64 - 1, units=[{"rows": 2**64 - 1, "terms": [0], "words": {}}])
    carried = f"bm25_with_statistics('{word}', '{json.dumps(largest)}')"
    assert 0 < db.value(f"SELECT max(bm25_score(body, {carried})) FROM a") < 100
