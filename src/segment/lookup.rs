//! Finds keys in a segment's dictionary: one, or all that a speller admits.

use super::Segment;
use super::dictionary::{Cursor, Union, Value};
use super::io::Kept;
use super::term::{Head, Term, Text};
use crate::pattern::sketch;
use crate::pattern::{Speller, State};
use std::rc::Rc;

impl Segment {
    pub(super) fn head(&self, key: &[u8], value: Value) -> Head {
        self.head_with(key, value, |shared, rest| {
            let mut text = Text::from_slice(shared);
            text.extend_from_slice(rest);
            text
        })
    }

    #[inline(always)]
    pub(super) fn head_with<T>(&self, key: &[u8], value: Value, text: impl Fn(&[u8], &[u8]) -> T) -> Head<T> {
        let head = self.input.parse(value.head, |bytes| Head::read(key, value.body, bytes, text));
        self.input.need(head, "a term is unreadable")
    }

    pub(crate) fn term(&self, text: &[u8]) -> Option<Term> {
        self.head(text, self.memo.dictionary.get(&self.input, text)?).term
    }

    pub(super) fn all_terms(&self) -> impl Iterator<Item = Term> {
        let mut cursor = self.memo.dictionary.cursor(&self.input);
        std::iter::from_fn(move || cursor.advance().then(|| self.head(cursor.key(), cursor.value()).term)).flatten()
    }

    /// False only if no row here, live or dead, has this word of this term.
    pub(super) fn may_have_word(&self, term: &[u8], word: &[u8]) -> bool {
        !self.memo.has_stale_words
            || self.term(term).is_some_and(|term| {
                term.words.iter().position(|own| **own == *word).is_some_and(|at| term.counts.word(at).rows() > 0)
            })
    }

    pub(super) fn text<'k>(&self, key: &'k [u8]) -> &'k str {
        self.input.need(str::from_utf8(key).ok(), "a word is not valid UTF-8")
    }

    /// Stops at each key that the speller admits.
    pub(super) fn walk(&self, speller: &Speller, mut each: impl FnMut(&Cursor)) {
        let mut cursor = self.memo.dictionary.cursor(&self.input);
        if speller.typos == 0 {
            let mut has_key = cursor.seek(speller.word.as_bytes());
            while has_key && speller.admits_exactly(cursor.key()) {
                each(&cursor);
                has_key = cursor.advance();
            }
        } else if let Some(sketch) = self.sketch() {
            for number in speller.sift(sketch, self.memo.dictionary.len() as usize) {
                cursor.seek_number(number);
                speller.admits(self.text(cursor.key())).inspect(|_| each(&cursor));
            }
        } else {
            self.leap(speller, cursor, each);
        }
    }

    /// `None` if the backend has no room for it.
    fn sketch(&self) -> Option<&[u8]> {
        let (dictionary, kept) = (&self.memo.dictionary, &self.memo.sketch);
        let len = sketch::len(dictionary.len() as usize);
        let draw_all = || {
            let (input, mut bytes) = (self.input.keeping_nothing(), vec![0; len]);
            let mut cursor = dictionary.cursor(&input);
            for number in 0..dictionary.len() as usize {
                cursor.advance();
                sketch::draw(&mut bytes, dictionary.len() as usize, number, self.text(cursor.key()));
            }
            Kept::new(Rc::new(bytes))
        };
        // A chunk of keys is quick to read again, and a walk without the sketch is slow.
        let kept = kept.get().or_else(|| dictionary.make_room(len).then(|| kept.get_or_init(draw_all)))?;
        Some(&kept.0)
    }

    /// Walks with no memory of its own, leaping over keys that begin in a way that the speller cannot admit.
    fn leap(&self, speller: &Speller, mut cursor: Cursor, mut each: impl FnMut(&Cursor)) {
        // The letters read so far, each with the state after it.
        let (start, mut path, mut target) = (speller.start(), Vec::<(char, State)>::new(), String::new());
        let last = |path: &[(char, State)]| path.last().map_or(start, |step| step.1);
        let mut has_key = cursor.advance();
        while has_key {
            let key = self.text(cursor.key());
            path.truncate(key.chars().zip(&path).take_while(|(letter, step)| *letter == step.0).count());
            let refused = key
                .chars()
                .skip(path.len())
                .find(|&letter| speller.step(&last(&path), letter).map(|state| path.push((letter, state))).is_none());
            let Some(mut refused) = refused else {
                if last(&path).admission().is_some() {
                    each(&cursor);
                }
                has_key = cursor.advance();
                continue;
            };
            let next = loop {
                match speller.next_letter(&last(&path), refused) {
                    Some(next) => break next,
                    None if path.is_empty() => return,
                    None => refused = path.remove(path.len() - 1).0,
                }
            };
            target.clear();
            target.extend(path.iter().map(|step| step.0).chain([next]));
            has_key = cursor.seek(target.as_bytes());
        }
    }
}

/// Counts a term that several of the segments have once.
pub fn distinct_terms(segments: &[Segment]) -> u64 {
    if let [only] = segments {
        return only.memo.terms;
    }
    let segments: Vec<_> = segments.iter().map(Segment::keeping_nothing).collect();
    let mut keys = Union::new(segments.iter().map(|segment| segment.memo.dictionary.cursor(&segment.input)));
    std::iter::from_fn(|| Some(keys.advance()?.iter().any(|(_, cursor)| cursor.value().body.len > 0)))
        .map(u64::from)
        .sum()
}
