//! Any text, in any language, gives words that are in order, within the text, and have a term.
//! A highlight marks just those with a term of the query, and a suggester that has read the text corrects none.

#![no_main]

use std::ops::Range;

use bm25::excerpt::Suggester;
use bm25::pattern::{Form, Node, Pattern, Unit};
use bm25::text::{Analyzer, Language};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Some((&setting, text)) = bytes.split_first() else { return };
    let language = Language::ALL[usize::from(setting >> 1) % Language::ALL.len()];
    let analyzer = Analyzer { language, keep_accents: setting & 1 == 1 };
    let text = String::from_utf8_lossy(text).replace('\0', " ");
    let (mut next, mut last, mut words) = (0, 0..0, Vec::new());
    let count = analyzer.split(&text, |word| {
        assert!(!word.text.is_empty() && !word.text.contains(char::is_control));
        let term = analyzer.term(word.text);
        assert!(!term.is_empty() && word.text.starts_with(analyzer.root(&term)));
        assert!(!text[word.range.clone()].is_empty());
        words.push((term.into_owned(), word.range.clone()));
        if word.span == 1 {
            assert!(word.position == next && word.range.start >= last.start && word.range.end >= last.end);
            (next, last) = (next + 1, word.range);
        } else {
            assert_eq!((word.position + 1, word.range.start), (next, last.start));
        }
    });
    assert_eq!(count, next);
    check_highlight(analyzer, &text, &words);

    let mut suggester = Suggester::new(analyzer, &text).expect("the text is short");
    suggester.read(&text[text.floor_char_boundary(text.len() / 2)..]);
    suggester.suggestion();
    suggester.read(&text);
    assert_eq!(suggester.suggestion(), text);
});

/// Searches for every fifth of the words, which are terms with their bytes.
fn check_highlight(analyzer: Analyzer, text: &str, words: &[(String, Range<usize>)]) {
    let terms: Vec<_> = words.iter().step_by(5).map(|(term, _)| term).collect();
    let unit = |&term: &&String| Unit { label: String::new(), fields: 0b10, forms: vec![Form::Term(term.clone())] };
    let root = Node::AtLeast { count: 1, children: (0..terms.len()).map(Node::Unit).collect() };
    let pattern = Pattern { units: terms.iter().map(unit).collect(), root, fields: 0b10 };
    let mut expected = vec![false; text.len()];
    words.iter().filter(|(term, _)| terms.contains(&term)).for_each(|(_, bytes)| expected[bytes.clone()].fill(true));
    assert_eq!(bm25_fuzz::check_marked(analyzer, &pattern, text), expected);
}
