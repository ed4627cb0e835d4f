//! Up to 128 of a term's postings, with their occurrences.
//!
//! Stored, a block is: its rows; its fields (if the index has several); each field's frequencies; and where its
//! occurrences are. Those lie apart, since few searches read them: for each field its spans (if any is above 1) and
//! position steps (both only if the index keeps positions), and word numbers (if the term has several words).

use super::codec::{Buffer, NO_HEADER, Run, put_counts, put_rows};
use super::term::Counts;
use crate::bytes::{Reader, put_varint, set_bits};
use crate::pattern::{Fields, Place};
use std::ops::{Range, RangeInclusive};

pub const BLOCK: usize = 128;

/// Which streams a term's occurrences have.
#[derive(Clone, Copy, Default)]
pub struct Streams {
    pub positions: bool,
    pub words: usize,
}

impl Streams {
    pub fn are_any(self) -> bool {
        self.positions || self.words > 1
    }
}

/// A block in memory.
#[derive(Default)]
pub struct Block {
    pub rows: Buffer<u32>,
    pub fields: Vec<FieldBlock>,
}

#[derive(Default, Clone)]
pub struct FieldBlock {
    /// One for each row of the block.
    pub tf: Buffer<u32>,
    /// The rest have one for each occurrence. A step is from the row's previous occurrence, or from 0.
    pub steps: Buffer<u32>,
    pub spans: Buffer<u32>,
    pub words: Buffer<u32>,
}

impl FieldBlock {
    pub fn is_present(&self) -> bool {
        !self.words.is_empty() || self.tf.iter().any(|&tf| tf > 0)
    }

    /// For each word number, how many of the `wanted` rows have it.
    fn rows_of_words(&self, rows: &[u32], wanted: impl Fn(u32) -> bool, words: usize) -> impl Iterator<Item = u32> {
        // With the last row that each was counted for.
        let mut counts: smallvec::SmallVec<[(u32, u32); 16]> = smallvec::smallvec![(0, u32::MAX); words];
        let (slots, mut rest) = (&mut counts[..], &self.words[..]);
        for (&row, &tf) in rows.iter().zip(&*self.tf) {
            let is_wanted = wanted(row);
            for &word in rest.split_off(..tf as usize).expect("each occurrence has a word") {
                let (count, last) = slots[word as usize];
                slots[word as usize] = (count + u32::from(is_wanted & (last != row)), row);
            }
        }
        counts.into_iter().map(|(count, _)| count)
    }
}

impl Block {
    pub fn new(fields: usize) -> Self {
        Self { rows: Buffer::default(), fields: vec![FieldBlock::default(); fields] }
    }

    pub fn clear(&mut self) {
        self.rows.truncate(0);
        for field in &mut self.fields {
            for values in [&mut field.tf, &mut field.steps, &mut field.spans, &mut field.words] {
                values.truncate(0);
            }
        }
    }

    /// The fields that have an occurrence.
    pub fn present(&self) -> Fields {
        self.fields.iter().rev().fold(0, |fields, field| fields << 1 | Fields::from(field.is_present()))
    }

    pub fn write_occurrences(&self, streams: Streams, out: &mut Vec<u8>) {
        for field in set_bits(self.present()).map(|field| &self.fields[field]) {
            let has_spans = streams.positions && field.spans.iter().fold(1, |all, span| all | span) != 1;
            out.extend(has_spans.then_some(NO_HEADER));
            let all = [(has_spans, &field.spans), (streams.positions, &field.steps), (streams.words > 1, &field.words)];
            all.iter().filter(|(is_kept, _)| *is_kept).for_each(|(_, values)| put_counts(out, values));
        }
    }

    /// `occurrences` is where they start in the term's body, and left out of its first block or if it has no streams.
    pub fn write_postings(&self, within: RangeInclusive<u32>, occurrences: Option<u64>, out: &mut Vec<u8>) {
        put_rows(out, &self.rows, within);
        if self.fields.len() > 1 {
            put_varint(out, self.present());
        }
        set_bits(self.present()).for_each(|field| put_counts(out, &self.fields[field].tf));
        occurrences.into_iter().for_each(|start| put_varint(out, start));
    }

    /// Adds the rows that are `wanted` to the counts. Word numbers are read if `counts` has room for words.
    pub fn count(&self, wanted: impl Fn(u32) -> bool, counts: &mut Counts) {
        let present = self.present();
        if present.is_power_of_two() {
            counts.term.add(present, self.rows.iter().filter(|&&row| wanted(row)).count() as u32);
            if !counts.words.is_empty() {
                let rows = self.fields[present.ilog2() as usize].rows_of_words(&self.rows, wanted, counts.words.len());
                counts.words.iter_mut().zip(rows).for_each(|(tally, rows)| tally.add(present, rows));
            }
            return;
        }
        let mut starts = [0; 32];
        let mut words: smallvec::SmallVec<[Fields; 16]> = smallvec::smallvec![0; counts.words.len()];
        for (nth, &row) in self.rows.iter().enumerate() {
            let mut fields = 0;
            for at in set_bits(present) {
                let (field, start) = (&self.fields[at], starts[at]);
                starts[at] += field.tf[nth] as usize;
                fields |= Fields::from(field.tf[nth] > 0) << at;
                if !words.is_empty() {
                    field.words[start..starts[at]].iter().for_each(|&word| words[word as usize] |= 1 << at);
                }
            }
            let rows = wanted(row).into();
            counts.term.add(fields, rows);
            for (tally, fields) in counts.words.iter_mut().zip(&mut words).filter(|(_, fields)| **fields != 0) {
                tally.add(std::mem::take(fields), rows);
            }
        }
    }
}

/// A block as it is stored.
#[derive(Clone, Copy)]
pub struct Packed<'a> {
    pub len: usize,
    pub base: u32,
    pub fields: Fields,
    pub rows: Run<'a>,
    rest: Reader<'a>,
}

/// The stored occurrences of one field of a block.
#[derive(Clone, Copy)]
pub struct PackedOccurrences<'a> {
    steps: Option<Run<'a>>,
    spans: Option<Run<'a>>,
    pub words: Option<Run<'a>>,
}

impl<'a> Packed<'a> {
    #[inline(always)]
    pub fn read(bytes: &'a [u8], len: usize, within: RangeInclusive<u32>, index_fields: usize) -> Option<Self> {
        let (mut rest, base) = (Reader(bytes), *within.start());
        let rows = Run::read_rows(&mut rest, len, within)?;
        Some(Self { len, base, fields: if index_fields > 1 { rest.u32()? } else { 1 }, rows, rest })
    }

    /// The reader after the frequencies of these fields.
    #[inline(always)]
    fn after(&self, fields: Fields) -> Option<Reader<'a>> {
        let mut reader = self.rest;
        set_bits(self.fields & fields).try_for_each(|_| Run::read(&mut reader, self.len).map(drop))?;
        Some(reader)
    }

    /// A field that the block lacks reads as zeros.
    #[inline(always)]
    pub fn tf(&self, field: usize) -> Option<Run<'a>> {
        let mut reader = if self.fields >> field & 1 == 1 { self.after((1 << field) - 1)? } else { Reader(&[0]) };
        Run::read(&mut reader, self.len)
    }

    #[inline(always)]
    pub fn occurrences_start(&self) -> Option<u64> {
        self.after(!0)?.varint()
    }
}

impl<'a> PackedOccurrences<'a> {
    /// Reads the next field's streams, which have `count` values each.
    #[inline(always)]
    pub fn read(reader: &mut Reader<'a>, streams: Streams, count: usize) -> Option<Self> {
        let has_spans = streams.positions && reader.0.first() == Some(&NO_HEADER);
        reader.take(has_spans.into())?;
        let mut next = |is_kept: bool| if is_kept { Run::read(reader, count).map(Some) } else { Some(None) };
        Some(Self { spans: next(has_spans)?, steps: next(streams.positions)?, words: next(streams.words > 1)? })
    }

    /// The places of a row whose occurrences are these of the field's.
    #[inline(always)]
    pub fn places(&self, Range { start, end }: Range<usize>, out: &mut Vec<Place>) {
        let (Some(steps), mut position) = (self.steps, 0u32) else { return };
        let mut spans = self.spans.map(|spans| spans.counts_from(start));
        for step in steps.counts_from(start).take(end - start) {
            position = position.wrapping_add(step);
            out.push(Place { position, span: spans.as_mut().and_then(Iterator::next).unwrap_or(1) });
        }
    }

    /// Positions are left out unless `with_positions`.
    #[inline(always)]
    pub fn unpack(&self, count: usize, with_positions: bool, into: &mut FieldBlock) -> Option<()> {
        let all =
            [(self.words, &mut into.words, 0), (self.steps, &mut into.steps, 0), (self.spans, &mut into.spans, 1)];
        for (run, values, default) in all.into_iter().take(if with_positions { 3 } else { 1 }) {
            match run {
                Some(run) => run.counts(values)?,
                None => values.reset(count).fill(default),
            }
        }
        Some(())
    }
}
