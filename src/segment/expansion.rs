//! The terms and words of a segment that a unit admits.

use super::Segment;
use super::dictionary::Cursor;
use super::term::{Head, Listing, Term, Text};
use crate::pattern::{Admission, Pattern, Speller, Unit};
use smallvec::SmallVec;
use std::rc::Rc;

/// So many terms are always named, which spares a short expansion a second look at its statistics.
const ALWAYS_NAMED: usize = if cfg!(test) { 2 } else { 16 };
/// After those, a term goes unnamed if some word is this many times as common.
const OUTNUMBERED: u64 = 4;

/// All that a unit's single words admit in its fields. No occurrence is in it twice.
#[derive(Default)]
pub struct Expansion {
    /// In order. Boxed, as there can be tens of thousands to sort.
    pub terms: SmallVec<[Box<Found>; 2]>,
    /// The many rare terms of a short prefix, every word of which is admitted exactly.
    pub unnamed: Vec<Listing>,
    /// No word of those is in more rows.
    pub most_unnamed_rows: u64,
}

/// A term with the words of it that a unit admits.
pub struct Found {
    pub term: Term,
    /// Whether the unit has the term itself, and so every word of it.
    is_whole: bool,
    /// For each of the term's words, how the unit's `Form::Written`s admit it. Empty if it has none.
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
    /// Keeps what was found of each unit for statistics, until the search that follows takes it.
    pub(crate) fn keep_found(&self, pattern: Rc<Pattern>, found: Vec<Expansion>) {
        self.found.replace(Some((pattern, found)));
    }

    /// For each of the pattern's units.
    pub(crate) fn find_all(&self, pattern: &Pattern) -> impl Iterator<Item = Expansion> {
        let kept = self.found.borrow_mut().take_if(|(known, _)| std::ptr::eq(&**known, pattern));
        let mut kept = kept.into_iter().flat_map(|(_, found)| found);
        pattern.units.iter().map(move |unit| kept.next().unwrap_or_else(|| self.find(unit)))
    }

    pub(crate) fn find(&self, unit: &Unit) -> Expansion {
        self.find_naming(unit, None)
    }

    /// Names at least the terms that are in more rows than `floor`, or without one, the commonest.
    pub(crate) fn find_naming(&self, unit: &Unit, floor: Option<u64>) -> Expansion {
        crate::interrupt::check();
        let spellers: Vec<_> = unit.spellers().collect();
        let to_look_up = unit.terms().map(|term| Text::from_slice(term.as_bytes())).collect();
        let (found, most_rows) = Default::default();
        Finder { segment: self, unit, spellers: &spellers, floor, found, most_rows, to_look_up }.find()
    }
}

struct Finder<'a> {
    segment: &'a Segment,
    unit: &'a Unit,
    spellers: &'a [Speller],
    floor: Option<u64>,
    found: Expansion,
    /// Of the commonest word so far.
    most_rows: u64,
    /// A word's term is often a key that the walk meets. The others are looked up after it.
    to_look_up: SmallVec<[Text; 1]>,
}

impl Finder<'_> {
    fn find(mut self) -> Expansion {
        let segment = self.segment;
        match self.spellers {
            [only] if only.prefix && only.typos == 0 => self.complete(only),
            spellers => {
                spellers.iter().for_each(|speller| segment.walk(speller, |cursor| self.add_key(cursor, speller)))
            }
        }
        let mut texts = std::mem::take(&mut self.to_look_up);
        texts.sort_unstable();
        texts.dedup();
        texts.iter().filter_map(|text| segment.term(text)).for_each(|term| self.add_term(term));
        self.found.terms.sort_by(|a, b| a.term.text.cmp(&b.term.text));
        self.found.terms.dedup_by(|a, b| a.term.text == b.term.text);
        self.found
    }

    fn complete(&mut self, prefix: &Speller) {
        // Whichever terms begin with it are met on the way, and may go unnamed.
        self.to_look_up.retain(|term| !prefix.admits_exactly(term));
        let Some(pool) = self.floor.is_none().then(|| self.segment.pool_of(&prefix.word)).flatten() else {
            return self.segment.walk(prefix, |cursor| {
                if !self.add_unnamed(cursor, prefix.word.len()) {
                    self.add_key(cursor, prefix);
                }
            });
        };
        self.to_look_up.extend(pool.others);
        if pool.listing.fields & self.unit.fields != 0 {
            (self.found.unnamed, self.found.most_unnamed_rows) = (vec![pool.listing], pool.most_rows);
        }
    }

    /// False if the key needs a closer look.
    #[inline]
    fn add_unnamed(&mut self, cursor: &Cursor, prefix_len: usize) -> bool {
        if self.found.terms.len() < ALWAYS_NAMED {
            return false;
        }
        let has_prefix = |shared: &[u8], _: &[u8]| shared.len() >= prefix_len;
        let Head { stem, term } = self.segment.head_with(cursor.key(), cursor.value(), has_prefix);
        let Some(term) = term.filter(|_| stem != Some(false)) else { return stem == Some(true) };
        let rows = term.counts.term.rows_in(self.unit.fields);
        let is_unnamed = rows <= self.floor.unwrap_or(self.most_rows / OUTNUMBERED) && !term.words.contains(&false);
        if is_unnamed && rows > 0 {
            self.found.unnamed.push(term.listing());
            self.found.most_unnamed_rows = self.found.most_unnamed_rows.max(rows);
        }
        is_unnamed
    }

    fn add_key(&mut self, cursor: &Cursor, speller: &Speller) {
        let Head { stem, term } = self.segment.head(cursor.key(), cursor.value());
        term.into_iter().for_each(|term| self.add_term(term));
        self.to_look_up.extend(stem.filter(|stem| speller.admits(self.segment.text(stem)).is_none()));
    }

    fn add_term(&mut self, term: Term) {
        let Self { segment, unit, spellers, .. } = *self;
        let admit = |word: &Text| spellers.iter().filter_map(|speller| speller.admits(segment.text(word))).max();
        let is_whole = unit.terms().any(|own| own.as_bytes() == &term.text[..]);
        let words = term.words.iter().take(if spellers.is_empty() { 0 } else { usize::MAX });
        let spelled: SmallVec<[_; 8]> = words.map(admit).collect();
        let admitted = (0..spelled.len()).filter(|&word| spelled[word].is_some());
        let rows = admitted.map(|word| term.counts.word(word).rows_in(unit.fields)).max();
        if term.counts.term.fields() & unit.fields != 0 && (is_whole || rows.is_some()) {
            self.most_rows = self.most_rows.max(rows.unwrap_or(0));
            self.found.terms.push(Box::new(Found { term, is_whole, spelled }));
        }
    }
}
