//! Any text, in any language, gives words that are in order, within the text, and have a term.
//! None of them is corrected by a suggester that has read the text.

#![no_main]

use bm25::excerpt::Suggester;
use bm25::text::{Analyzer, Language};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Some((&setting, text)) = bytes.split_first() else { return };
    let language = Language::ALL[usize::from(setting >> 1) % Language::ALL.len()];
    let analyzer = Analyzer { language, keep_accents: setting & 1 == 1 };
    let text = String::from_utf8_lossy(text);
    let (mut next, mut last) = (0, 0..0);
    let count = analyzer.split(&text, |word| {
        assert!(!word.text.is_empty() && !word.text.contains(char::is_control));
        let term = analyzer.term(word.text);
        assert!(!term.is_empty() && word.text.starts_with(analyzer.root(&term)));
        assert!(!text[word.range.clone()].is_empty());
        if word.span == 1 {
            assert!(word.position == next && word.range.start >= last.start && word.range.end >= last.end);
            (next, last) = (next + 1, word.range);
        } else {
            assert_eq!((word.position + 1, word.range.start), (next, last.start));
        }
    });
    assert_eq!(count, next);

    let mut suggester = Suggester::new(analyzer, &text).expect("the text is short");
    suggester.read(&text[text.floor_char_boundary(text.len() / 2)..]);
    suggester.suggestion();
    suggester.read(&text);
    assert_eq!(suggester.suggestion(), text);
});
