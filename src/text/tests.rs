use proptest::prelude::*;

use super::Language::*;
use super::*;

fn analyzer(language: Language) -> Analyzer {
    Analyzer { language, keep_accents: false }
}

fn keeping_accents(language: Language) -> Analyzer {
    Analyzer { language, keep_accents: true }
}

fn words(analyzer: Analyzer, text: &str) -> Vec<(String, u32, u32)> {
    let mut words = Vec::new();
    analyzer.split(text, |word| words.push((word.text.to_owned(), word.position, word.span)));
    words
}

#[test]
fn splits_and_folds() {
    for (text, expected) in [
        ("user_id foo.bar l'avion", "user id foo bar l avion"),
        ("3.14 10.0.0.1 v2.0. 1..2 a.1 7.b", "3.14 10.0.0.1 v2.0 1 2 a 1 7 b"),
        ("C C+ C++ C# g++11 count++ page#top", "c c c++ c# g++ 11 count page top"),
        ("Wi-Fi AB‐12 a--b x- -y", "wi wifi fi ab ab12 12 a b x y"),
        ("a-b-c", "a ab abc b bc c"),
        ("hy\u{ad}phen jo\u{200d}in \u{feff}mark ze\u{200b}ro", "hyphen join mark ze ro"),
        ("ＳＱＬ ﬁle Straße İz ΟΔΌΣ Ⅻ x² Java™", "sql file strasse iz οδοσ xii x2 java"),
        ("Crème cafe\u{301} Łódź smørbrød œuf", "creme cafe lodz smorbrod oeuf"),
        ("Ёлка йод и\u{306}од", "елка йод йод"),
        ("أَحْمَد كتـاب שָׁלוֹם", "احمد كتاب שלום"),
        ("काम कम", "काम कम"),
        ("数据库sql用", "数 数据 据 据库 库 sql 用"),
        ("ﾊﾞス、ハ", "バ バス ス ハ"),
        ("\u{1112}\u{1161}\u{11ab}글", "한 한글 글"),
        ("ข้าว", "ข้ ข้า า าว ว"),
        ("\u{301} ❤\u{fe0f} \0", ""),
    ] {
        assert_eq!(analyzer(Simple).terms(text).join(" "), expected, "{text}");
    }
}

#[test]
fn joined_forms_cover_their_parts_and_add_no_length() {
    let expected =
        [("a", 0, 1), ("wi", 1, 1), ("wifi", 1, 2), ("fi", 2, 1), ("東", 3, 1), ("東京", 3, 2), ("京", 4, 1)];
    assert_eq!(words(analyzer(English), "a Wi-Fi 東京"), expected.map(|(text, at, span)| (text.to_owned(), at, span)));
    assert_eq!(analyzer(English).split("a Wi-Fi 東京", |_| {}), 5);
}

#[test]
fn forms_of_a_word_share_a_term() {
    let families = [
        (Arabic, "مَكْتَبَة مكتبة مكتبه المكتبة"),
        (Danish, "brødet brod brød"),
        (Dutch, "documenten document"),
        (English, "running runs RUN"),
        (English, "brûlée brulee brulees"),
        (Finnish, "päivässä paivassa päivä"),
        (French, "élève eleves élevé élever"),
        (French, "activité activites activités"),
        (French, "étudier étudié étudiées"),
        (German, "Häufigkeit Haeufigkeit HAUFIGKEIT Häufigkeiten"),
        (German, "Straße Strasse Straßen"),
        (German, "Haus Hauses Häuser Haeuser"),
        (German, "Café cafe Cafés"),
        (German, "Laptop Laptops"),
        (German, "Kamera Kameras"),
        (German, "Handy Handys"),
        (German, "PC PCs"),
        (German, "Ergebnis Ergebnisse"),
        (Greek, "οδός ΟΔΟΣ οδοί"),
        (Hungarian, "ház házból hazbol házak"),
        (Italian, "numero numeri"),
        (Italian, "possibilità possibilita"),
        (Norwegian, "båten bat båter"),
        (Portuguese, "informação informacao informações informacoes"),
        (Portuguese, "vulnerável vulneráveis"),
        (Romanian, "informație informaţia informatii informațiile"),
        (Russian, "ёлка елки ёлкой"),
        (Spanish, "respiración respiracion respiraciones"),
        (Spanish, "tecnología tecnologias"),
        (Spanish, "comer comió comía"),
        (Spanish, "necesario necesaria necesarias"),
        (Swedish, "väggen vagg väggar"),
        (Tamil, "பள்ளி பள்ளிகள்"),
        (Turkish, "KİTAP kitapları kitaplari"),
        (Turkish, "göz gözler gozlerde"),
        (Turkish, "IŞIK ışık isik"),
    ];
    let apart = families.map(|(language, text)| analyzer(language).terms(text));
    let apart: Vec<_> = apart.iter().filter(|terms| terms.iter().any(|term| *term != terms[0])).collect();
    assert!(apart.is_empty(), "{apart:?}");
}

#[test]
fn german_keeps_what_only_looks_like_an_umlaut_or_a_plural() {
    assert_eq!(
        analyzer(German).terms("Quell Abenteuerlust Preis Glas Maus").join(" "),
        "quell abenteuerlust preis glas maus"
    );
}

#[test]
fn accents_can_be_kept() {
    for (language, text, expected) in [
        (English, "Cafés cafe\u{301} cafe", "café café cafe"),
        (German, "schön schoen schon", "schön schön schon"),
        (Spanish, "él el", "él el"),
        (Turkish, "ILIK İLİK", "ılık ilik"),
    ] {
        assert_eq!(keeping_accents(language).terms(text).join(" "), expected);
    }
}

#[test]
fn a_very_long_word_is_its_own_term() {
    let word = "running".repeat(20_000);
    assert_eq!(analyzer(English).terms(&word), [word]);
}

#[test]
fn a_word_begins_with_the_root_of_its_term() {
    assert_eq!(analyzer(Turkish).terms("dina kitabi"), ["dina", "kitap"]);
    let terms = analyzer(English).terms("dying skies happy possibility hoping été é");
    assert_eq!(terms, ["die", "sky", "happi", "possibl", "hope", "ete", "e"]);
    let roots: Vec<_> = terms.iter().map(|term| analyzer(English).root(term)).collect();
    assert_eq!(roots, ["d", "sk", "happ", "possib", "hop", "et", "e"]);
    assert_eq!(analyzer(Russian).root("елк"), "е");
}

#[test]
fn typos_depend_on_length() {
    assert_eq!(["ab", "abc", "ärgér", "abcdef", "abcdef1", "c++", "数据"].map(typos_allowed), [0, 1, 1, 2, 0, 0, 0]);
}

/// FNV-1a over the terms.
fn digest(terms: impl Iterator<Item = String>) -> u32 {
    let bytes = terms.flat_map(|term| term.into_bytes().into_iter().chain([0]));
    bytes.fold(0x811c_9dc5, |hash, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193))
}

// If one of the next two fails, existing indexes would miss rows: undo the change, or raise the format version.

#[test]
fn every_character_folds_as_in_stored_indexes() {
    let text: String = ('\0'..'\u{32400}').chain('\u{e0000}'..'\u{e0200}').flat_map(|c| ['a', c, ' ']).collect();
    let digests = [analyzer(Simple), keeping_accents(Simple)].map(|analyzer| digest(analyzer.terms(&text).into_iter()));
    assert_eq!(digests, [4130296003, 2703753241]);
}

#[test]
fn every_language_stems_as_in_stored_indexes() {
    // Stop words, joined in pairs, give thousands of words with the language's own endings.
    let digests: Vec<_> = Language::ALL[1..]
        .iter()
        .map(|&language| {
            let parts: Vec<_> = language.stop_words().0.lines().collect();
            let text: String =
                parts.iter().step_by(8).flat_map(|a| parts.iter().flat_map(move |b| [a, *b, " "])).collect();
            digest([analyzer(language), keeping_accents(language)].iter().flat_map(|analyzer| analyzer.terms(&text)))
        })
        .collect();
    assert_eq!(
        digests,
        [
            1180678589, 2434599471, 1784689089, 2686946757, 4134881663, 1984197078, 45935014, 34717127, 1833377245,
            4200497986, 155166326, 158346792, 1865516077, 1193223245, 294325651, 372310034, 3654814989, 3486940880
        ]
    );
}

pub(crate) fn any_analyzer() -> impl Strategy<Value = Analyzer> {
    (prop::sample::select(Language::ALL), any::<bool>())
        .prop_map(|(language, keep_accents)| Analyzer { language, keep_accents })
}

/// Dense in the characters that the analyser treats specially.
const TRICKY_TEXT: &str = "([a-eIsu1-2 .+#<&'-]|[éßİıﬁ½ﷺ数据ハﾞก้ำ한йσ\u{301}\u{ad}\u{200d}\u{1161}]|\\PC){0,40}";

/// Several blocks of mostly plain words, with irregular stems, joins, umlauts and words too long to pack.
pub(crate) const PROSE: &str = "((dying|DIE|sk(ies|y)|(?i:happy|happiness|hop(e|ed|ing|ping))|run(s|ning)?|wi-?fi|Haeuser|häuser|\
    international(ly|izations?|izationz)|[a-cI]{1,3}|[0-2]{1,2}|C|ﬁle|½|数据|елк[аи]|z{60,70})\
    ( | | | | | |, |-|\\.|\\. |\\+\\+|#| <|' \"|&|>|\u{ad}|\u{301}| {60,70})){0,50}";

#[test]
fn a_word_leaves_out_the_space_that_its_first_letter_could_combine_with() {
    for (text, word) in [("é \u{e33}", "\u{e33}"), ("é,\u{1161}", "\u{1161}"), ("a \u{e33}", "\u{e33}")] {
        let mut last = 0..0;
        Analyzer { language: Language::English, keep_accents: false }.split(text, |word| last = word.range);
        assert_eq!(&text[last], word);
    }
}

proptest! {
    #[test]
    fn ascii_splits_as_its_full_width_twin(analyzer in any_analyzer(), text in "([a-eIUCZ09 @\\[`{/:]{0,90}|[aZ9]{60,70}|[aeC1 .+#-]{0,8}){0,6}") {
        let wide: String = text.chars().map(|c| if c == ' ' { c } else { char::from_u32(c as u32 + 0xFEE0).unwrap() }).collect();
        prop_assert_eq!(words(analyzer, &text), words(analyzer, &wide));
    }

    #[test]
    fn composed_and_decomposed_text_split_alike(analyzer in any_analyzer(), text in TRICKY_TEXT) {
        let decomposed: String = unicode_normalization::UnicodeNormalization::nfd(text.as_str()).collect();
        prop_assert_eq!(words(analyzer, &text), words(analyzer, &decomposed));
    }

    #[test]
    fn words_are_in_order_and_within_the_text(analyzer in any_analyzer(), text in TRICKY_TEXT) {
        let (mut next, mut last) = (0, 0..0);
        let count = analyzer.split(&text, |word| {
            assert!(!word.text.is_empty() && !analyzer.term(word.text).is_empty());
            assert!(text[word.range.clone()].starts_with(|c: char| !c.is_ascii() || c.is_alphanumeric()));
            if word.span == 1 {
                assert!(word.position == next && word.range.start >= last.start && word.range.end >= last.end);
                (next, last) = (next + 1, word.range);
            } else {
                assert_eq!((word.position + 1, word.range.start), (next, last.start));
            }
        });
        prop_assert_eq!(count, next);
    }
}
