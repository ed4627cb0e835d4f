//! Highlights and snippets against the plainest way to get them: stem every word, and try every run of words.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use proptest::prelude::*;

use super::*;
use crate::pattern::{Form, Node, Unit};
use crate::text::Language;
use crate::text::tests::{PROSE, any_analyzer};

const MARKUP: Markup = Markup { start_tag: "[", end_tag: "]", escape_html: true };

struct Written {
    text: String,
    term: String,
    words: Range<usize>,
    bytes: Range<usize>,
    value: usize,
}

/// Each unit is a word as typed, with its typos, whether it is a prefix, and its fields. Two may also form a phrase.
fn pattern_of(analyzer: Analyzer, typed: &[(&Written, u8, bool, u32)], phrase: Option<[&Written; 2]>) -> Pattern {
    let unit =
        |word: &str, fields| Unit { label: String::new(), fields, forms: vec![Form::Term(analyzer.term(word).into())] };
    let (mut units, mut children) = (Vec::new(), Vec::new());
    for &(word, typos, prefix, fields) in typed {
        children.push(Node::Unit(units.len()));
        let forms = &mut units.push_mut(unit(&word.text, fields)).forms;
        let word = word.text.chars().take(if prefix { 4 } else { usize::MAX }).collect();
        forms.extend((prefix || typos > 0).then_some(Form::Written { word, typos, prefix }));
    }
    if let Some(words) = phrase {
        children.push(Node::Phrase { units: vec![units.len(), units.len() + 1], slop: 0 });
        units.extend(words.map(|word| unit(&word.text, 0b11)));
    }
    Pattern { units, root: Node::AtLeast { count: 1, children }, fields: 0b11 }
}

fn read(analyzer: Analyzer, values: &[String]) -> (String, Vec<Written>) {
    let (mut text, mut words, mut count) = (String::new(), Vec::new(), 0);
    for (value, own) in values.iter().enumerate() {
        text.extend((!text.is_empty() && !own.is_empty()).then_some(SEPARATOR));
        count += analyzer.split(own, |word| {
            let first = (count + word.position) as usize;
            words.push(Written {
                text: word.text.into(),
                term: analyzer.term(word.text).into(),
                words: first..first + word.span as usize,
                bytes: text.len() + word.range.start..text.len() + word.range.end,
                value,
            });
        });
        text.push_str(own);
    }
    (text, words)
}

/// The first unit that has the word's term, or else the first that admits its spelling.
fn unit_of(word: &Written, units: &[Unit]) -> Option<usize> {
    let mut own = units.iter().enumerate().filter(|(_, unit)| unit.fields >> (word.value % 2) & 1 == 1);
    let by_term = own.clone().find(|(_, unit)| unit.terms().any(|term| term == word.term));
    let by_spelling = own.find(|(_, unit)| unit.spellers().any(|speller| speller.admits(&word.text).is_some()));
    by_term.or(by_spelling).map(|(number, _)| number)
}

fn shown(text: &str, bytes: Range<usize>, marks: &[Range<usize>]) -> String {
    let is_marked = |at: usize| marks.iter().any(|mark| mark.contains(&at));
    let mut shown = String::new();
    for (at, c) in text.char_indices().filter(|(at, _)| bytes.contains(at)) {
        shown.extend((is_marked(at) && (at == 0 || !is_marked(at - 1))).then_some('['));
        match "&<>\"'".find(c) {
            Some(nth) => shown.push_str(["&amp;", "&lt;", "&gt;", "&quot;", "&#39;"][nth]),
            None => shown.push(c),
        }
        shown.extend((is_marked(at) && !is_marked(at + c.len_utf8())).then_some(']'));
    }
    shown
}

proptest! {
    #[test]
    fn skimming_marks_what_stemming_every_word_does(
        analyzer in prop_oneof![Just(Analyzer { language: Language::English, keep_accents: false }), any_analyzer()],
        values in prop::collection::vec(PROSE, 1..4),
        picks in prop::collection::vec((any::<prop::sample::Index>(), 0..24u8, prop::bool::weighted(0.1), 1..4u32), 0..50),
        most_picks in prop_oneof![4 => 0..5usize, 1 => Just(50)],
        phrase in any::<Option<prop::sample::Index>>(),
    ) {
        let (text, words) = read(analyzer, &values);
        let singles: Vec<_> = words.iter().filter(|word| word.words.len() == 1).collect();
        prop_assume!(singles.len() >= 2);
        let typed = picks.iter().take(most_picks);
        let typed: Vec<_> = typed.map(|&(at, typos, prefix, fields)| (at.get(&words), typos.saturating_sub(21), prefix, fields)).collect();
        let phrase = phrase.map(|at| at.index(singles.len() - 1)).map(|at| [singles[at], singles[at + 1]]);
        let pattern = pattern_of(analyzer, &typed, phrase);

        let is_phrase = |a: &Written, b: &Written| {
            phrase.is_some_and(|[x, y]| (&a.term, &b.term, a.words.end, a.value) == (&x.term, &y.term, b.words.start, b.value))
        };
        // The second time, it remembers the words.
        let mut marked = Marked::new(analyzer, &pattern);
        for _ in 0..2 {
            marked.clear();
            values.iter().enumerate().for_each(|(value, own)| marked.push(value % 2, own));
            for word in &words {
                let hit = marked.hits.iter().find(|hit| hit.words == word.words);
                prop_assert!(hit.is_none_or(|hit| hit.bytes == word.bytes));
                let (unit, alone) = (hit.map(|hit| hit.unit), unit_of(word, &pattern.units[..typed.len()]));
                let is_in_phrase = words.iter().any(|other| is_phrase(word, other) || is_phrase(other, word));
                match alone {
                    None if is_in_phrase => prop_assert!(unit >= Some(typed.len()), "{}", word.text),
                    _ => prop_assert_eq!(unit, alone, "{}", word.text),
                }
            }
        }
        let marks: Vec<_> = marked.hits.iter().map(|hit| hit.bytes.clone()).collect();
        let whole = shown(&text, 0..text.len(), &marks);
        prop_assert_eq!(marked.whole().render(&MARKUP, whole.len() - 1), None);
        for max_bytes in [whole.len(), usize::MAX] {
            prop_assert_eq!(marked.whole().render(&MARKUP, max_bytes), Some(whole.clone()));
        }
        prop_assert_eq!(marked.words.count(), singles.len());
        prop_assert!(singles.iter().enumerate().all(|(number, word)| marked.words.word(number) == word.bytes));
    }

    #[test]
    fn a_passage_has_the_hits_of_the_best_run(
        places in prop::collection::btree_map(0..60usize, prop_oneof![0..3usize, 0..40usize], 1..20),
        length in 1..30usize,
    ) {
        let hits: Vec<_> = places.iter().map(|(&at, &unit)| Hit { words: at..at + 1, bytes: 0..0, unit }).collect();
        let merit = |&first: &usize| {
            let inside = places.range(first..first + length).map(|(_, unit)| unit);
            Reverse((inside.clone().collect::<BTreeSet<_>>().len(), inside.count()))
        };
        let first = places.keys().copied().min_by_key(merit).unwrap();
        let passage = passage::best(&hits, 60, length);
        prop_assert!(passage.len() == length && passage.end <= 60);
        prop_assert!(places.range(first..first + length).all(|(at, _)| passage.contains(at)));
    }
}
