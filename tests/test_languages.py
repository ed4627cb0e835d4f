"""Words are found as people type them."""

import pytest
from harness import raises
from harness.matching import create_texts, found


@pytest.mark.parametrize(
    ("language", "texts", "query"),
    [
        ("spanish", ["respiración", "respiraciones"], "respiracion"),
        ("german", ["Café", "Cafés"], "cafe"),
        ("arabic", ["أَحْمَد", "أحمد"], "احمد"),
        ("simple", ["שָׁלוֹם"], "שלום"),
        ("english", ["Wi-Fi", "wifi", "wi fi", "Wi-Fi-enabled"], "wi-fi"),
        ("english", ["AB-1234", "ab1234"], "AB1234"),
        ("french", ["検索エンジン", "全文検索"], "検索"),
    ],
)
def test_spellings_find_each_other(db, language, texts, query):
    create_texts(db, [*texts, "zzz"], language=language)
    assert found(db, "bm25_all(%s)", [query]) == list(range(1, len(texts) + 1))


def test_accents_can_be_kept(db):
    create_texts(db, ["schön", "schon"], language="german", keep_accents=True)
    assert (found(db, "'schoen'"), found(db, "'schon'")) == ([1], [2])


@pytest.mark.parametrize("positions", [True, False])
def test_phrases_are_exact(db, positions):
    texts = [
        "搜索引擎",
        "搜索 和 索引 和 引擎",
        "Wi-Fi e-mail",
        "wifi e mail",
        "wi fi email",
        "wifi x email",
    ]
    create_texts(db, texts, positions=positions)
    assert found(db, "bm25_phrase('搜索引擎')") == [1]
    assert found(db, "bm25_phrase('wi-fi e-mail')") == [3, 4, 5]
    assert found(db, "bm25_phrase('wifi email')") == [3]


def test_a_joined_form_adds_no_length(db):
    create_texts(db, ["fox wi-fi", "fox wi fi", "owl"])
    first, second, _ = db.column("SELECT bm25_score(body, 'fox') FROM texts ORDER BY id")
    assert first == second > 0


def test_a_very_long_word_is_found(db):
    word = "xy" * 500_000
    create_texts(db, [word, word + "z"])
    assert found(db, "%s", [word]) == [1]
    assert found(db, "bm25_prefix(%s)", [word[:5000]]) == [1, 2]


def test_tokens(db):
    assert db.value("SELECT bm25_tokens('The running Wi-Fi')") == ["the", "run", "wi", "wifi", "fi"]
    assert db.value("SELECT bm25_tokens('Cafés', 'simple', keep_accents => true)") == ["cafés"]
    assert db.value("SELECT bm25_tokens('...')") == []
    with raises("22023", "english"):
        db.execute("SELECT bm25_tokens('a', 'klingon')")


@pytest.mark.parametrize(
    ("encoding", "word", "typo"),
    [("LATIN1", "Ärger", "ärgre"), ("WIN1251", "Поиск", "поикс"), ("EUC_JP", "検索", "検索")],
)
def test_other_server_encodings(connect, new_database, encoding, word, typo):
    db = connect(new_database(f"TEMPLATE template0 ENCODING {encoding} LOCALE 'C'"))
    db.execute("CREATE EXTENSION bm25")
    db.execute("INSERT INTO bm25_synonyms VALUES ('s', %s)", [["alias", word]])
    create_texts(db, [f"{word} & co", "zzz"], synonyms="s", language="simple")
    assert (
        found(db, "bm25_all(%s, typos => 1)::text::bm25query", [typo])
        == found(db, "'alias'")
        == [1]
    )
    marked = db.value("SELECT bm25_highlight(body, %s) FROM texts WHERE id = 1", [word])
    assert marked == f"<b>{word}</b> &amp; co"
    assert db.value("SELECT bm25_suggest(body, %s) FROM texts", [typo]) == word.lower()
    assert db.value("SELECT (bm25_tokens(%s, 'simple', true))[1]", [word[0]]) == word[0].lower()
