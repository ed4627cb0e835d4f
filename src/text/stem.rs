//! Snowball's stemmers, made to work on words that have lost their accents.
//!
//! A word must have one stem however it was typed, so accents go first. But the stemmers know their suffixes only with
//! accents ("-ación"), so each way of putting those back is tried, and the shortest stem wins.

use std::borrow::Cow;

use rust_stemmers::Stemmer;

use super::fold::{base_letter, is_unspaced};
use super::{Analyzer, Language};

/// No language has longer words, and some stemmers take quadratic time.
const LONGEST_STEMMED_BYTES: usize = 128;

pub(super) fn stem(analyzer: Analyzer, word: &str) -> Cow<'_, str> {
    let language = analyzer.language;
    let Some(algorithm) = language.algorithm().filter(|_| word.len() <= LONGEST_STEMMED_BYTES && !is_unspaced(word))
    else {
        return word.into();
    };
    let stemmer = Stemmer::create(algorithm);
    let mut stem = stemmer.stem(word);
    if !analyzer.keep_accents {
        for spelling in accented_spellings(language, word) {
            let other: String = stemmer.stem(&spelling).chars().map(base_letter).collect();
            if other.chars().count() < stem.chars().count() {
                stem = other.into();
            }
        }
    }
    if !stem.is_ascii() && !analyzer.keep_accents {
        stem = stem.chars().map(base_letter).collect();
    } else if !word.is_ascii() && analyzer.keep_accents {
        stem = with_accents_of(word, &stem).into();
    }
    if has_leftover_letter(language, stem.as_bytes()) {
        stem.to_mut().pop();
    }
    // Nothing of the word may be left: in Turkish, "dina" would become "t".
    if stem.is_empty() || !word.starts_with(root(language, &stem)) { word.into() } else { stem }
}

pub(super) fn root(language: Language, term: &str) -> &str {
    let length = match language {
        Language::Simple => term.len(),
        // Their stemmers take off prefixes too.
        Language::Arabic | Language::Tamil => 0,
        // At most the last letter is new, but for "dying", "lying" and "tying".
        Language::English => term.len().saturating_sub(if term.ends_with("ie") { 2 } else { 1 }).max(1),
        _ => 1,
    };
    match term.floor_char_boundary(length) {
        0 => &term[..term.ceil_char_boundary(length)],
        end => &term[..end],
    }
}

/// Several stemmers drop accents on their own.
fn with_accents_of(word: &str, stem: &str) -> String {
    let mut written = word.chars();
    stem.chars().map(|c| written.next().filter(|&original| base_letter(original) == c).unwrap_or(c)).collect()
}

/// Whether the stem's last letter is what remains of an ending that Snowball does not know.
fn has_leftover_letter(language: Language, stem: &[u8]) -> bool {
    let is_vowel = |letter: &u8| b"aeiouy".contains(letter);
    match (language, stem) {
        // The plural of loan words: Laptops, Kameras, PCs. Not Haus, Preis or Glas.
        (Language::German, [.., b's', b's'] | [.., b'a' | b'e', b'i' | b'u', b's']) => false,
        (Language::German, [.., before, b's']) if is_vowel(before) => stem.len() >= 5,
        (Language::German, [_, _, .., b's']) => stem.len() >= 4 || !stem.iter().any(is_vowel),
        // Without accents, "comió" ends as "precio" does, and "étudié" as "partie".
        (Language::French | Language::Spanish, [_, _, _, .., b'i']) => true,
        _ => false,
    }
}

fn accented_spellings(language: Language, word: &str) -> Vec<String> {
    if language == Language::Turkish {
        // Suffixes are known by their harmony with the vowels before them: all at the back, or all at the front.
        let word = word.replace("mis", "miş").replace("mus", "muş");
        return vec![word.replace('i', "ı"), word.replace('o', "ö").replace('u', "ü")];
    }
    let respell = |suffix: &str| {
        let mut rest = word.chars();
        let fits = suffix.chars().rev().all(|c| rest.next_back() == Some(base_letter(c)));
        fits.then(|| [rest.as_str(), suffix].concat())
    };
    accented_suffixes(language).split_ascii_whitespace().filter_map(respell).collect()
}

/// Leaves out those that, without their accents, end common nouns: Italian "-erò" would part "numero" from "numeri".
fn accented_suffixes(language: Language) -> &'static str {
    match language {
        Language::Arabic => "ة",
        Language::French => "é ée ées és èrent ité ités ière ières ièrement âmes ément",
        Language::Hungarian => "ból ról tól nál nél ért ként képp képpen",
        Language::Italian => "ità",
        Language::Portuguese => {
            "ação ações ução uções ável áveis ível ância ência ências arão erão irão íamos aríamos eríamos iríamos \
             ávamos áramos éramos íramos ássemos êssemos íssemos"
        }
        Language::Romanian => {
            "ează ească eşte eşti aţi eţi iţi ând ându ăsc ăşte ităţi ităţii ităţile ător ători ătoare işti aţie aţia \
             aţii aţiile aţiei aţiilor ţiune ţiunea ţiuni ţiunii ţiunile"
        }
        Language::Spanish => {
            "ación ución logía logías ían íamos arían aríamos erían eríamos iría irías irían iríamos ará arás arán \
             aré erá erás erán irá irás irán áis éis ábamos áramos iéramos ásemos iésemos"
        }
        _ => "",
    }
}
