//! "Did you mean": corrects a text from the words of the documents that it is shown.

use std::cmp::Reverse;
use std::ops::Range;

use foldhash::HashMap;

use crate::interrupt;
use crate::pattern::{Admission, Speller};
use crate::query::{MAX_BYTES, MAX_PARTS, QueryError};
use crate::text::{Analyzer, Word, typos_allowed};

pub struct Suggester {
    analyzer: Analyzer,
    text: String,
    /// The typed words that could be corrected and have not yet been seen as typed.
    doubts: Vec<Doubt>,
}

struct Doubt {
    word: String,
    term: String,
    bytes: Range<usize>,
    /// The hyphen-joined forms that the word is part of.
    joined: Vec<String>,
    speller: Speller,
    /// Whether a search for the word as typed finds something.
    term_was_seen: bool,
    candidates: HashMap<String, Candidate>,
}

#[derive(Default)]
struct Candidate {
    times: u64,
    /// In lower case, but with its accents.
    spelling: String,
}

impl Suggester {
    pub fn new(analyzer: Analyzer, text: &str) -> Result<Suggester, QueryError> {
        if text.len() > MAX_BYTES || analyzer.split(text, |_| {}) as usize > MAX_PARTS {
            return Err(QueryError::TooLarge);
        }
        let mut doubts = Vec::new();
        let mut joined: Vec<(u32, String)> = Vec::new();
        analyzer.split(text, |word| {
            joined.retain(|(end, _)| word.position < *end);
            if word.span > 1 {
                // Its first part came just before it, and the others follow.
                let first = doubts.last_mut().filter(|doubt: &&mut Doubt| doubt.bytes.start == word.range.start);
                first.into_iter().for_each(|doubt| doubt.joined.push(word.text.into()));
                joined.push((word.position + word.span, word.text.into()));
            } else if let typos @ 1.. = typos_allowed(word.text) {
                doubts.push(Doubt {
                    word: word.text.into(),
                    term: analyzer.term(word.text).into(),
                    bytes: word.range,
                    joined: joined.iter().map(|(_, form)| form.clone()).collect(),
                    speller: Speller::new(word.text, typos, false),
                    term_was_seen: false,
                    candidates: HashMap::default(),
                });
            }
        });
        Ok(Suggester { analyzer, text: text.into(), doubts })
    }

    /// Whether no further document can change the suggestion.
    pub fn is_settled(&self) -> bool {
        self.doubts.is_empty()
    }

    pub fn read(&mut self, value: &str) {
        let analyzer = self.analyzer;
        analyzer.split(value, |word| {
            interrupt::check();
            self.doubts.retain_mut(|doubt| doubt.outlasts(&analyzer, &word, value));
        });
    }

    pub fn suggestion(&self) -> String {
        let (mut corrected, mut done) = (String::new(), 0);
        for doubt in &self.doubts {
            if let Some(spelling) = doubt.correction(&self.analyzer).filter(|_| doubt.bytes.start >= done) {
                corrected.extend([&self.text[done..doubt.bytes.start], spelling]);
                done = doubt.bytes.end;
            }
        }
        corrected + &self.text[done..]
    }
}

impl Doubt {
    /// Takes note of a word in `value`. False if that shows the typed word to be right.
    fn outlasts(&mut self, analyzer: &Analyzer, word: &Word, value: &str) -> bool {
        match self.speller.admits(word.text) {
            Some(Admission::Exact) => return false,
            Some(Admission::Corrected) => {
                let candidate = self.candidates.entry(word.text.into()).or_default();
                candidate.times += 1;
                // The greatest, so that the order of the rows does not matter, and "café" wins over "cafe".
                let spelling = value[word.range.clone()].to_lowercase();
                if spelling > candidate.spelling {
                    candidate.spelling = spelling;
                }
            }
            None => {}
        }
        if !self.term_was_seen && word.text.starts_with(analyzer.root(&self.term)) {
            self.term_was_seen = analyzer.term(word.text) == self.term;
        }
        !self.joined.iter().any(|form| form == word.text)
    }

    /// The nearest candidate, and of those the commonest. A word that finds something keeps its stem.
    fn correction(&self, analyzer: &Analyzer) -> Option<&str> {
        let one_edit = Speller::new(&self.word, 1, false);
        let fitting =
            self.candidates.iter().filter(|(word, _)| !self.term_was_seen || analyzer.term(word) == self.term);
        let best = fitting.min_by_key(|&(word, seen)| (one_edit.admits(word).is_none(), Reverse(seen.times), word));
        best.map(|(_, candidate)| candidate.spelling.as_str())
    }
}
