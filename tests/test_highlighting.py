"""Highlights, snippets and suggestions."""

import html
import re

from harness import raises
from harness.matching import create_texts, found


def highlights(db, query):
    return db.column(f"SELECT bm25_highlight(body, {query}, '[', ']') FROM texts ORDER BY id")


def test_tags_wrap_the_original_characters(db):
    create_texts(db, ["ﬁne İstanbul cafe\u0301! Stra\u00adße ½"])
    assert highlights(db, "'fine istanbul cafe strasse 1 2'") == [
        "[ﬁne] [İstanbul] [cafe\u0301]! [Stra\u00adße] [½]"
    ]


def test_overlapping_matches_share_tags(db):
    create_texts(db, ["学习数据库系统", "a Wi-Fi card", "ha ha ha"])
    query = "bm25_or('数据库', bm25_phrase('库系'), 'wi-fi', bm25_phrase('ha ha'))"
    assert highlights(db, query) == ["学习[数据库系]统", "a [Wi-Fi] card", "[ha] [ha] [ha]"]


def test_negated_words_and_stray_phrase_words_are_left_alone(db):
    create_texts(db, ["red cat, red fox, fox"])
    assert highlights(db, """bm25_parse('"red fox" -cat')""") == ["red cat, [red] [fox], fox"]


def test_expansions_are_marked(db):
    create_texts(db, ["running on the couch, quickly"], synonyms="s")
    db.execute("INSERT INTO bm25_synonyms VALUES ('s', '{sofa, couch}')")
    expected = ["[running] on the [couch], [quickly]"]
    assert highlights(db, "bm25_parse('runn* the sofa qiuckly~')") == expected


def test_a_column_is_marked_though_the_query_needs_another(db):
    db.execute("""CREATE TABLE texts AS SELECT 1 id, 'red owl' title, 'fox title owl' body;
        CREATE INDEX ON texts USING bm25 (title, body)""")
    assert highlights(db, "bm25_parse('+title:red +fox title:owl')") == ["[fox] title owl"]


def test_a_phrase_far_into_a_document(db):
    create_texts(db, ["red x fox " * 25_000 + "one red fox ran " + "y " * 100])
    query = "bm25_phrase('red fox')"
    snippet = db.value(f"SELECT bm25_snippet(body, {query}, 4) FROM texts WHERE body @@@ {query}")
    assert snippet == "one <b>red</b> <b>fox</b> ran"
    assert highlights(db, query)[0].index("[") == 250_004


def test_html_is_escaped_unless_told_otherwise(db):
    create_texts(db, ["""<a href="x" title='y'>fox</a> &amp;"""])
    assert db.rows("""SELECT bm25_highlight(body, 'fox'),
            bm25_snippet(body, 'fox', escape_html => false) FROM texts""") == [
        (
            "&lt;a href=&quot;x&quot; title=&#39;y&#39;&gt;<b>fox</b>&lt;/a&gt; &amp;amp;",
            """<a href="x" title='y'><b>fox</b></a> &amp;""",
        )
    ]


def test_a_snippet_prefers_different_words(db):
    create_texts(db, ["fox fox fox a b c d (red fox, e.) f g", "one two three four five", "", None])
    snippets = "SELECT bm25_snippet(body, 'red fox', {}, '[', ']') FROM texts ORDER BY id"
    assert db.column(snippets.format(3)) == ["([red] [fox], e.)", "one two three", "", None]
    with raises("22023", "max_words"):
        db.execute(snippets.format(0))


def test_both_forms_of_a_snippet_have_the_same_defaults(db):
    create_texts(db, ["a " * 40 + "<fox> " + "b " * 40])
    expected = "a " * 14 + "&lt;<b>fox</b>&gt;" + " b" * 15
    for arguments in ("body, 'fox'", "body, bm25_any('fox')", "ROW(body), 'fox'"):
        assert db.value(f"SELECT bm25_snippet({arguments}) FROM texts") == expected


def test_a_result_too_large_for_postgres_is_refused(db):
    create_texts(db, ["fox " * 2000])
    with raises("54000"):
        db.execute("SELECT bm25_highlight(body, 'fox', repeat('x', 1000000)) FROM texts")


def test_marks_come_out_again_leaving_the_text(db, rng):
    pieces = [*"aA1 .-+<&'\"éßİﬁ½ﷺ数据ハﾞก้ำ한😀\u0301\u00ad\u200d\n", "fox", " ", "&lt;", "<b>"]

    def scramble(most):
        return "".join(rng.choices(pieces, k=rng.randrange(most)))

    texts = [scramble(40) for _ in range(200)]
    create_texts(db, texts)
    tags = 0
    for builder in ["bm25_any", "bm25_phrase", "bm25_prefix", "bm25_parse"] * 10:
        rows = db.rows(
            f"""SELECT bm25_highlight(body, q), bm25_snippet(body, q, 3)
                FROM texts, {builder}(%(q)s) q ORDER BY id""",
            {"q": scramble(6)},
        )
        for text, marked in zip(texts, rows, strict=True):
            assert all(re.fullmatch("([^<>]|<b>[^<>]+</b>)*", each) for each in marked)
            whole, passage = (html.unescape(re.sub("</?b>", "", each)) for each in marked)
            assert whole == text
            assert passage in text
            tags += marked[0].count("<b>")
    assert tags > 100


def test_suggestions(db):
    texts = ["Butter, butter and batter", "running cunning Wi-Fi", "Crème beginning", "bitter"]
    create_texts(db, texts)
    for typed, expected in [
        ("Fresh btuter!", "Fresh butter!"),
        ("botter", "butter"),
        ("bitter BATTER", "bitter BATTER"),
        ("cerme", "crème"),
        ("begining", "beginning"),
        ("runs wifi", "runs wifi"),
        ("", ""),
    ]:
        assert db.value("SELECT bm25_suggest(body, %s) FROM texts", [typed]) == expected
    by_row = "SELECT bm25_suggest(body, 'botter') FROM texts GROUP BY id ORDER BY id"
    assert db.column(by_row) == ["butter", "botter", "botter", "bitter"]
    assert db.value("SELECT bm25_suggest(body, 'botter') FROM texts WHERE false") is None


def test_documents_of_several_values(db):
    db.execute("""CREATE TABLE texts (title text, tags text[], facts jsonb, private text);
        INSERT INTO texts VALUES ('Red', '{fox, NULL, red fox}', '{"fox": ["a fox"]}', 'foxtrot');
        CREATE INDEX ON texts USING bm25 (title, tags, facts)""")
    marked = "SELECT bm25_highlight({}, bm25_phrase('red fox'), '[', ']') FROM texts"
    assert db.value(marked.format("tags")) == "fox\n[red] [fox]"
    assert db.value(marked.format("(facts, title)")) == "a fox\nRed"
    assert db.value(marked.format("texts")) == "Red\nfox\n[red] [fox]\na fox"
    for doc in ("texts", "(title, facts)"):
        assert db.value(f"SELECT bm25_suggest({doc}, 'rde fxo foxtort') FROM texts") == (
            "red fox foxtort"
        )


def test_any_text_is_marked_for_a_named_index(db):
    create_texts(db, [], language="german")
    assert db.value("SELECT bm25_highlight('Häuser', bm25_using('haus', 'texts_search'))") == (
        "<b>Häuser</b>"
    )
    with raises("42704", "bm25_using"):
        db.execute("SELECT bm25_highlight('Häuser', 'haus')")


def test_a_word_is_marked_exactly_where_it_matches(db, rng):
    pool = ["dying", "die", "skies", "sky", "ran", "Running", "runs", "Ärger", "élan", "elan", "x4"]
    create_texts(db, pool)
    for _ in range(40):
        word, typos = rng.choice(pool), rng.randrange(3)
        query = f"bm25_{rng.choice(['all', 'prefix'])}('{word[: rng.randint(1, 9)]}', {typos})"
        marked = [key for key, each in enumerate(highlights(db, query), 1) if "[" in each]
        assert marked == found(db, query), query


def test_repeats_in_the_query_do_not_multiply_the_marks(db):
    create_texts(db, ["fox " * 50_000])
    assert highlights(db, "repeat('fox ', 100000)") == ["[fox] " * 50_000]
