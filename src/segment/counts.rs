//! Exact statistics of a segment's live rows, or of any set of them.
//!
//! Stored counts include rows that have died since. Their share is counted when a search asks, or read from
//! corrections: a dictionary of the same counts for the dead rows alone, which VACUUM writes.

use super::block::Block;
use super::codec::Buffer;
use super::dictionary::{Dictionary, DictionaryWriter};
use super::io::{Input, Output, Sink};
use super::postings::{DAMAGE, Postings};
use super::rowset::list_rows;
use super::term::{Counts, Tally, Term};
use super::{RowSet, Segment, bounds};
use crate::bytes::Reader;
use crate::pattern::Fields;
use serde::{Deserialize, Serialize};
use std::borrow::Cow;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Totals {
    pub rows: Tally,
    /// By field.
    pub words: Vec<u64>,
}

impl Totals {
    pub fn new(fields: usize) -> Self {
        Self { rows: Tally::default(), words: vec![0; fields] }
    }

    pub fn pivot(&self, field: usize) -> f32 {
        bounds::pivot(self.words[field], self.rows.rows_in(1 << field))
    }
}

#[derive(Serialize, Deserialize)]
pub struct Corrections {
    pub(super) totals: Totals,
    dictionary: Dictionary,
}

/// Counts of some rows, as those of a larger set less those of the rest.
#[derive(Default)]
pub struct Difference<T> {
    pub all: T,
    pub less: Option<T>,
}

impl<T> Difference<T> {
    pub fn of(&self, count: impl Fn(&T) -> u64) -> u64 {
        count(&self.all).saturating_sub(self.less.as_ref().map_or(0, count))
    }
}

impl Segment {
    /// Of these rows, or else of the live ones.
    pub(crate) fn totals(&self, rows: Option<&RowSet>) -> Difference<Totals> {
        if let Some(rows) = rows {
            return Difference { all: self.count_totals(rows), less: None };
        }
        let dead = self.dead.as_ref().map(|dead| match &dead.corrections {
            Some((_, corrections)) => corrections.totals.clone(),
            None => dead.totals.get_or_init(|| self.count_totals(&dead.rows)).clone(),
        });
        Difference { all: self.memo.totals.clone(), less: dead }
    }

    /// Of these rows, or else of the live ones. Words as written may be left out unless `with_words`.
    pub(crate) fn counts<'t>(
        &self,
        term: &'t Term,
        rows: Option<&RowSet>,
        with_words: bool,
    ) -> Difference<Cow<'t, Counts>> {
        if let Some(rows) = rows {
            return Difference { all: Cow::Owned(self.count_term(term, rows, with_words, &mut None)), less: None };
        }
        let dead = self.dead.as_ref().and_then(|dead| match &dead.corrections {
            Some((input, corrections)) => corrections.get(input, term),
            None => Some(self.count_term(term, &dead.rows, with_words, &mut None)),
        });
        Difference { all: Cow::Borrowed(&term.counts), less: dead.map(Cow::Owned) }
    }

    pub(super) fn count_totals(&self, rows: &RowSet) -> Totals {
        let mut totals = Totals::new(self.schema().fields);
        let [mut listed, mut lengths, mut fields]: [Buffer<u32>; 3] = Default::default();
        for window in 0..self.windows() {
            crate::interrupt::check();
            list_rows(rows.window(window), window, &mut listed);
            fields.reset(listed.len()).fill(0);
            for (at, words) in totals.words.iter_mut().enumerate().filter(|_| !listed.is_empty()) {
                self.lengths(at).window(window).gather(&listed, &mut lengths);
                *words += lengths.iter().copied().map(u64::from).sum::<u64>();
                fields.iter_mut().zip(&*lengths).for_each(|(own, &length)| *own |= Fields::from(length > 0) << at);
            }
            fields.chunk_by(u32::eq).for_each(|alike| totals.rows.add(alike[0], alike.len() as u32));
        }
        totals
    }

    /// `reused` keeps buffers from one term to the next.
    pub(super) fn count_term<'a>(
        &'a self,
        term: &Term,
        rows: &RowSet,
        with_words: bool,
        reused: &mut Option<(Postings<'a>, Block)>,
    ) -> Counts {
        if let Some((postings, _)) = reused {
            postings.open(term.listing());
        }
        let (postings, block) =
            reused.get_or_insert_with(|| (Postings::new(self, term.listing()), Block::new(self.schema().fields)));
        let words = if with_words { term.counts.words.len() } else { 0 };
        let (mut counts, fields) =
            (Counts { term: Tally::default(), words: vec![Tally::default(); words] }, term.counts.term.fields());
        for number in 0..postings.last_rows().len() {
            crate::interrupt::check();
            postings.load(number..number + 1);
            let wanted = self.input.need(count_rows(postings, number, rows, block), DAMAGE);
            if words == 0 && fields.is_power_of_two() {
                counts.term.add(fields, wanted);
            } else if wanted > 0 {
                postings.unpack(number, false, block);
                block.count(|row| rows.contains(row), &mut counts);
            }
        }
        counts
    }

    /// Writes the counts of the dead rows, so that searches need not. They hold for exactly this set of dead rows.
    pub fn write_corrections(&self, sink: &mut dyn Sink) {
        let (segment, none) = (self.keeping_nothing(), RowSet::empty(0));
        let dead = self.dead.as_ref().map_or(&none, |dead| &dead.rows);
        let (mut out, mut dictionary, mut reused) = (Output::new(sink), DictionaryWriter::default(), None);
        for term in segment.all_terms() {
            let counts = segment.count_term(&term, dead, true, &mut reused);
            if counts.term.rows() > 0 {
                let head = out.append(|out| counts.write(out));
                dictionary.push(&mut out, &term.text, 0, head.len);
            }
        }
        let corrections = Corrections { totals: segment.count_totals(dead), dictionary: dictionary.finish(&mut out) };
        out.finish(&corrections);
    }
}

impl Corrections {
    pub(super) fn get(&self, input: &Input, term: &Term) -> Option<Counts> {
        let head = self.dictionary.get(input, &term.text)?.head;
        let counts = input.parse(head, |bytes| Counts::read(&mut Reader(bytes), term.words.len()));
        Some(input.need(counts, "a correction is unreadable"))
    }
}

crate::simd::vectorized! {
    fn count_rows(postings: &Postings, number: usize, wanted: &RowSet, block: &mut Block) -> Option<u32> {
        let packed = postings.packed(number);
        block.rows.truncate(0);
        packed.rows.rows(packed.base, &mut block.rows)?;
        Some(block.rows.iter().map(|&row| u32::from(wanted.contains(row))).sum())
    }
}
