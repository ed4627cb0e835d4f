//! Evaluates a pattern exactly on chosen rows of a segment.

use super::reader::Reader;
use super::scratch::Scratch;
use super::{Recheck, Work};
use crate::bytes::set_bits;
use crate::pattern::{Facts, Form, Pattern, Place, Unit};
use crate::row::Row;
use crate::segment::{Expansion, Postings, Segment, WINDOW};
use foldhash::HashMap;

/// Frequencies are gathered for as many rows at a time as keeps them under this number.
const FREQUENCIES: usize = 1 << 16;

pub struct Judge<'a> {
    pattern: &'a Pattern,
    segment: &'a Segment,
    /// One for each unit, then one for the last term of each sequence, which no sequence occurs more often than.
    pub readers: Vec<Reader<'a>>,
    /// Where each unit's sequences start in `readers`, and where the last one's end. Empty if there are none.
    sequence_starts: Vec<usize>,
    facts: Facts,
    placed: HashMap<Box<str>, Option<Postings<'a>>>,
}

impl<'a> Judge<'a> {
    pub fn new(segment: &'a Segment, pattern: &'a Pattern) -> Self {
        let mut rare = None;
        let mut reader = |(found, unit): (Expansion, &Unit)| Reader::new(segment, &found, unit.fields, &mut rare);
        let mut readers: Vec<_> = segment.find_all(pattern).zip(&pattern.units).map(&mut reader).collect();
        let mut sequence_starts = Vec::new();
        if pattern.units.iter().any(|unit| unit.sequences().next().is_some()) {
            sequence_starts.push(readers.len());
            for unit in &pattern.units {
                for last in unit.sequences().filter_map(<[String]>::last) {
                    let forms = vec![Form::Term(last.clone())];
                    let unit = Unit { label: String::new(), fields: unit.fields, forms };
                    readers.push(reader((segment.find(&unit), &unit)));
                }
                sequence_starts.push(readers.len());
            }
        }
        Self { pattern, segment, readers, sequence_starts, facts: Facts::new(pattern), placed: HashMap::default() }
    }

    /// The readers of which one has every row that has the unit: its own, then those of its sequences.
    pub fn readers_of(&self, unit: usize) -> impl Iterator<Item = usize> + use<> {
        std::iter::once(unit).chain(self.sequence_starts.get(unit..unit + 2).map_or(0..0, |ends| ends[0]..ends[1]))
    }

    /// Calls `each` with the place in `rows`, which rise, and the facts of each that matches.
    pub fn evaluate(
        &mut self,
        rows: &[u32],
        scratch: &mut Scratch,
        recheck: Recheck,
        mut each: impl FnMut(usize, &Facts),
    ) {
        Work::note(|work| work.rows_scored += rows.len() as u64);
        let (most, mut done) = ((FREQUENCIES / self.facts.tf.len().max(1)).max(1), 0);
        for batch in rows.chunk_by(|a, b| *a as usize / WINDOW == *b as usize / WINDOW).flat_map(|own| own.chunks(most))
        {
            self.segment.need(batch.iter().all(|&row| row < self.segment.rows()).then_some(()));
            self.gather(batch, scratch);
            let lengths = |field| (field, self.segment.lengths(field));
            let mut lengths: smallvec::SmallVec<[_; 2]> = set_bits(self.pattern.fields).map(lengths).collect();
            for (nth, &row) in batch.iter().enumerate() {
                lengths.iter_mut().for_each(|(field, lengths)| self.facts.lengths[*field] = lengths.get(row));
                let (fields, mut halves) =
                    (self.facts.lengths.len(), scratch.tfs.iter().skip(nth).step_by(batch.len()));
                for (tfs, unit) in self.facts.tf.chunks_mut(fields).zip(&self.pattern.units) {
                    set_bits(unit.fields).zip(&mut halves).for_each(|(at, &halves)| tfs[at] = f64::from(halves) / 2.0);
                }
                if self.matches(row, recheck) {
                    each(done + nth, &self.facts);
                }
            }
            done += batch.len();
        }
    }

    fn gather(&mut self, rows: &[u32], scratch: &mut Scratch) {
        let (readers, mut start) = (&mut self.readers[..self.pattern.units.len()], 0);
        scratch.want(rows, readers.iter().map(|reader| reader.pool.tfs.len()).sum());
        for reader in readers {
            reader.gather(rows, scratch, start);
            start += reader.pool.tfs.len() * rows.len();
        }
    }

    fn matches(&mut self, row: u32, recheck: Recheck) -> bool {
        let (segment, mut analysed) = (self.segment, None::<Option<Row>>);
        self.facts.evaluate(self.pattern, &mut |term: &str, field, out: &mut Vec<Place>| {
            if !segment.schema().positions {
                let analysed = analysed.get_or_insert_with(|| recheck(segment.tids().tid(row)));
                return analysed.iter().for_each(|analysed| analysed.places(term, field, out));
            }
            let postings = match self.placed.get_mut(term) {
                Some(postings) => postings,
                None => {
                    let postings = segment.term(term.as_bytes()).map(|term| Postings::new(segment, term.listing()));
                    self.placed.entry(term.into()).or_insert(postings)
                }
            };
            postings.iter_mut().for_each(|postings| postings.places(row, field, out));
        })
    }
}
