//! Finds the terms and words of a segment that a unit admits.

use super::Segment;
use super::dictionary::{Cursor, Union, Value};
use super::io::Kept;
use super::term::{Head, Term, Text};
use crate::pattern::sketch;
use crate::pattern::{Admission, Speller, State, Unit};
use smallvec::SmallVec;
use std::rc::Rc;

/// Boxed, as there can be tens of thousands to sort.
pub type Expansion = Vec<Box<Found>>;

/// A term with the words of it that a unit admits.
pub struct Found {
    pub term: Term,
    /// Whether the unit has the term itself, and so every word of it.
    pub is_whole: bool,
    /// For each of the term's words, how the unit's `Form::Written`s admit it. Empty if they admit none.
    pub spelled: SmallVec<[Option<Admission>; 8]>,
}

impl Found {
    /// What an occurrence of each word adds to tf, in halves.
    pub fn halves(&self) -> impl Iterator<Item = u32> + Clone {
        let admission = |word| if self.is_whole { Some(Admission::Exact) } else { self.spelled[word] };
        (0..self.term.words.len()).map(move |word| admission(word).map_or(0, Admission::halves))
    }
}

impl Segment {
    pub(super) fn head(&self, key: &[u8], value: Value, buffer: &mut Vec<u8>) -> Head {
        self.input.read(value.head, buffer);
        self.input.need(Head::read(key, value.body, &buffer[..value.head.len as usize]), "a term is unreadable")
    }

    pub(crate) fn term(&self, text: &[u8]) -> Option<Term> {
        self.head(text, self.memo.dictionary.get(&self.input, text)?, &mut Vec::new()).term
    }

    pub(super) fn all_terms(&self) -> impl Iterator<Item = Term> {
        let (mut cursor, mut buffer) = (self.memo.dictionary.cursor(&self.input), Vec::new());
        std::iter::from_fn(move || cursor.advance().then(|| self.head(cursor.key(), cursor.value(), &mut buffer).term))
            .flatten()
    }

    /// False only if no row here, live or dead, has this word of this term.
    pub(super) fn may_have_word(&self, term: &[u8], word: &[u8]) -> bool {
        !self.memo.has_stale_words
            || self.term(term).is_some_and(|term| {
                term.words.iter().position(|own| **own == *word).is_some_and(|at| term.counts.word(at).rows() > 0)
            })
    }

    /// Keeps what was found for statistics until the search that follows takes it.
    pub(crate) fn keep_found(&self, unit: &Unit, found: Expansion) {
        self.found.borrow_mut().insert(unit.clone(), found);
    }

    pub(crate) fn forget_found(&self) {
        self.found.borrow_mut().clear();
    }

    /// The terms that a unit's single words admit in its fields, each once, in order.
    pub(crate) fn find(&self, unit: &Unit) -> Expansion {
        if let Some(found) = self.found.borrow_mut().remove(unit) {
            return found;
        }
        let spellers: Vec<Speller> = unit.spellers().collect();
        let admit = |word: &[u8]| spellers.iter().filter_map(|speller| speller.admits(self.text(word))).max();
        let (mut found, mut buffer) = (Vec::new(), Vec::new());
        let mut add = |term: Term| {
            let is_whole = unit.terms().any(|own| own.as_bytes() == &term.text[..]);
            let words = term.words.iter().take(if spellers.is_empty() { 0 } else { usize::MAX });
            let spelled: SmallVec<_> = words.map(|word| admit(word)).collect();
            if term.counts.term.fields() & unit.fields != 0 && (is_whole || spelled.iter().any(Option::is_some)) {
                found.push(Box::new(Found { term, is_whole, spelled }));
            }
        };
        // A word's term is often a key that the walk has met. The others are looked up after it.
        let mut stems: Vec<_> = unit.terms().map(|term| Text::from_slice(term.as_bytes())).collect();
        for speller in &spellers {
            self.walk(speller, |cursor| {
                let head = self.head(cursor.key(), cursor.value(), &mut buffer);
                head.term.map(&mut add);
                stems.extend(head.stem.filter(|stem| speller.admits(self.text(stem)).is_none()));
            });
        }
        stems.sort_unstable();
        stems.dedup();
        stems.iter().filter_map(|stem| self.term(stem)).for_each(add);
        found.sort_by(|a, b| a.term.text.cmp(&b.term.text));
        found.dedup_by(|a, b| a.term.text == b.term.text);
        found
    }

    fn text<'k>(&self, key: &'k [u8]) -> &'k str {
        self.input.need(str::from_utf8(key).ok(), "a word is not valid UTF-8")
    }

    /// Stops at each key that the speller admits.
    fn walk(&self, speller: &Speller, mut each: impl FnMut(&Cursor)) {
        let mut cursor = self.memo.dictionary.cursor(&self.input);
        if speller.typos == 0 {
            let mut has_key = cursor.seek(speller.word.as_bytes());
            while has_key && speller.admits(self.text(cursor.key())).is_some() {
                each(&cursor);
                has_key = cursor.advance();
            }
        } else if let Some(sketch) = self.sketch() {
            for number in speller.sift(sketch).into_iter().take_while(|&number| number < self.memo.dictionary.len()) {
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
                sketch::draw(&mut bytes, number, self.text(cursor.key()));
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
