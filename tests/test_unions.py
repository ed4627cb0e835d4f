"""A union scores as one table of all its rows would, whichever columns its branches read."""

import pytest
from harness.searching import Posts, same_without_indexes

BRANCHES = {
    "two columns of one index": ("title::text a FROM posts", "body FROM posts"),
    "a narrower index first": ("note a FROM notes", "body FROM posts"),
    "a wider index first": ("body a FROM posts", "note FROM notes"),
    "one position, the wider first": ("title::text a FROM posts", "note FROM notes"),
    "one position, the narrower first": ("note a FROM notes", "title FROM posts"),
    "swapped columns": ("title::text a, body b FROM posts", "body, title FROM posts"),
}


@pytest.mark.parametrize("branches", BRANCHES.values(), ids=BRANCHES)
def test_a_union_scores_as_a_table_of_its_rows(db, text, branches):
    union = "SELECT id, {} UNION ALL SELECT -id, {}".format(*branches)
    posts = Posts(db, text).create(400, "(title, body)")
    db.execute("""CREATE TABLE notes AS SELECT id, concat(title, ' ', body) note FROM posts
        WHERE id % 3 = 0; CREATE INDEX ON notes USING bm25 (note)""")
    posts.add(20)
    document = "(a, b)" if " b FROM" in union else "(a)"
    db.execute(f"CREATE TABLE whole AS {union}; CREATE INDEX ON whole USING bm25 {document}")
    words = db.value("SELECT body FROM posts WHERE body LIKE '% % %' LIMIT 1").split()[:3]
    for query in ["%s::text", "bm25_prefix(left(%s, 2))", "bm25_any(%s, typos => 1)"]:
        top = f"""SELECT id, bm25_score({document}, {query}) s FROM {{}} u
            WHERE {document} @@@ {query} ORDER BY id"""
        arguments = [" ".join(words)] * 2
        found = same_without_indexes(db, top.format(f"({union})"), arguments)
        assert dict(found) == pytest.approx(
            dict(db.rows(top.format("whole"), arguments)), rel=1e-12
        )
