//! Reads one term's postings.
//!
//! A term with several blocks ends in a skip table of arrays with an entry for each block: its last row, its length
//! in bytes, and for each of the term's fields its three `Minima`.

use super::block::{BLOCK, Block, Packed, PackedOccurrences, Streams};
use super::io::Span;
use super::term::Listing;
use super::{Segment, bounds};
use crate::bytes::{Reader, set_bits};
use crate::pattern::{Fields, Place};
use crate::score::Slope;
use crate::simd::vectorized;
use std::ops::Range;

pub const DAMAGE: &str = "a block of postings is unreadable";
/// Blocks are read at least this many bytes at a time, and all at once if they take no more than `SHORT`.
const READ_AHEAD: u64 = 2048;
const SHORT: u64 = 24 << 10;
/// No value of Postgres has more words.
const MOST_OCCURRENCES: u64 = 1 << 31;

pub struct Postings<'a> {
    segment: &'a Segment,
    len: usize,
    fields: Fields,
    streams: Streams,
    occurrences: Span,
    blocks: Span,
    last_rows: Vec<u32>,
    /// Where each block's bytes start, and where the last one's end.
    offsets: Vec<u32>,
    skip_table: Vec<u8>,
    /// Part of `blocks`, by offset from their start.
    loaded: Range<u64>,
    bytes: Vec<u8>,
    /// The block whose occurrences are loaded.
    detailed: Option<usize>,
    details: Vec<u8>,
}

pub fn skip_table_len(blocks: usize, fields: Fields) -> usize {
    if blocks > 1 { blocks * (6 + 6 * fields.count_ones() as usize) } else { 0 }
}

impl<'a> Postings<'a> {
    pub fn new(segment: &'a Segment, term: Listing) -> Self {
        let mut postings = Self {
            segment,
            len: 0,
            fields: 0,
            streams: Streams { positions: segment.schema().positions, words: 1 },
            occurrences: Span::default(),
            blocks: Span::default(),
            last_rows: Vec::new(),
            offsets: Vec::new(),
            skip_table: Vec::new(),
            loaded: 0..0,
            bytes: Vec::new(),
            detailed: None,
            details: Vec::new(),
        };
        postings.open(term);
        postings
    }

    /// Turns to another term of the segment, keeping the buffers.
    pub fn open(&mut self, term: Listing) {
        let (input, rows) = (&self.segment.input, term.rows);
        (self.len, self.fields, self.streams.words) = (rows as usize, term.fields, term.words);
        let blocks = self.len.div_ceil(BLOCK);
        let table_len = skip_table_len(blocks, self.fields) as u64;
        let is_sane = (1..=self.segment.rows().into()).contains(&rows)
            && u64::from(self.fields) >> self.segment.schema().fields == 0;
        let len = input.need((term.body.len - term.occurrences_len).checked_sub(table_len).filter(|_| is_sane), DAMAGE);
        self.occurrences = Span { start: term.body.start, len: term.occurrences_len };
        self.blocks = Span { start: self.occurrences.end(), len };
        (self.loaded, self.detailed) = (0..0, None);
        self.last_rows.clear();
        self.offsets.clear();
        self.offsets.reserve(blocks + 1);
        self.offsets.push(0);
        if blocks == 1 {
            self.offsets.push(len as u32);
            return self.last_rows.push(self.segment.rows() - 1);
        }
        input.read(Span { start: self.blocks.end(), len: table_len }, &mut self.skip_table);
        self.last_rows.extend(self.skip_table.as_chunks().0[..blocks].iter().copied().map(u32::from_le_bytes));
        let mut end = 0u32;
        self.offsets.extend(self.skip_table[4 * blocks..].as_chunks().0[..blocks].iter().map(|&len| {
            end = end.wrapping_add(u16::from_le_bytes(len).into());
            end
        }));
    }

    pub fn segment(&self) -> &'a Segment {
        self.segment
    }

    /// For each block. If there is only one, it claims to reach the segment's end.
    #[inline(always)]
    pub fn last_rows(&self) -> &[u32] {
        &self.last_rows
    }

    /// The three arrays of a field's minima; `None` if the term is not in it or has one block.
    fn minima(&self, field: usize) -> Option<[&[[u8; 2]]; 3]> {
        let (blocks, nth) = (self.last_rows.len(), (self.fields & ((1 << field) - 1)).count_ones() as usize);
        let array = |at: usize| &self.skip_table[6 * blocks..].as_chunks().0[(3 * nth + at) * blocks..][..blocks];
        (blocks > 1 && self.fields >> field & 1 == 1).then(|| std::array::from_fn(array))
    }

    /// For each block, an x that none of its rows exceeds.
    pub fn most(&self, slopes: &[Slope]) -> Vec<f32> {
        let mut xs = vec![if self.last_rows.len() > 1 { 0.0 } else { f32::MAX }; self.last_rows.len()];
        for (slope, minima) in slopes.iter().filter_map(|slope| Some((slope, self.minima(slope.field)?))) {
            bounds::add_most(*slope, self.segment.pivot(slope.field), minima, &mut xs);
        }
        xs
    }

    /// Where a block's bytes start.
    #[inline(always)]
    fn offset(&self, block: usize) -> u64 {
        self.offsets[block].into()
    }

    /// Makes these blocks ready for `packed`.
    #[inline(always)]
    pub fn load(&mut self, blocks: Range<usize>) {
        let (start, end) = (self.offset(blocks.start), self.offset(blocks.end));
        if start < self.loaded.start || end > self.loaded.end {
            let len = self.blocks.len;
            self.read(if len <= SHORT { 0..len } else { start..end.max(start + READ_AHEAD).min(len) });
        }
    }

    fn read(&mut self, range: Range<u64>) {
        let (input, len) = (&self.segment.input, range.end.saturating_sub(range.start));
        self.loaded = 0..0;
        input.read(Span { start: self.blocks.start + range.start, len }, &mut self.bytes);
        self.loaded = range;
    }

    /// The block must be loaded.
    #[inline(always)]
    pub fn packed(&self, block: usize) -> Packed<'_> {
        let base = block.checked_sub(1).map_or(0, |previous| self.last_rows[previous].wrapping_add(1));
        let bytes = self.bytes.get(self.offset(block).wrapping_sub(self.loaded.start) as usize..).unwrap_or_default();
        let (len, fields) = ((self.len - block * BLOCK).min(BLOCK), self.segment.schema().fields);
        let packed = Packed::read(bytes, len, base..=self.last_rows[block], fields);
        self.segment.input.need(packed.filter(|packed| packed.fields & !self.fields == 0), DAMAGE)
    }

    #[inline(always)]
    fn load_occurrences(&mut self, block: usize) {
        let (input, all, blocks) = (&self.segment.input, self.occurrences, self.last_rows.len());
        self.load(block..blocks.min(block + 2));
        if self.detailed.take() != Some(block) {
            let (start, end) = (self.occurrences_start(block), self.occurrences_start(block + 1));
            input.require(start <= end && end <= all.len, DAMAGE);
            input.read(Span { start: all.start + start, len: end - start }, &mut self.details);
        }
        self.detailed = Some(block);
    }

    /// The block must be loaded, unless it is the one after the last.
    #[inline(always)]
    fn occurrences_start(&self, block: usize) -> u64 {
        match block {
            0 => 0,
            _ if block == self.last_rows.len() => self.occurrences.len,
            _ => self.segment.need(self.packed(block).occurrences_start()),
        }
    }

    /// `None` for more occurrences than the field can have, which damaged frequencies must not ask memory for.
    #[inline(always)]
    fn occurrences_in(&self, field: usize, sum: u64) -> Option<usize> {
        (sum <= MOST_OCCURRENCES.min(self.segment.most_occurrences(field))).then_some(sum as usize)
    }

    /// Decodes a block with the word of each occurrence, and if wanted its place.
    pub fn unpack(&mut self, block: usize, with_positions: bool, into: &mut Block) {
        if self.streams.words > 1 || with_positions && self.streams.positions {
            self.load_occurrences(block);
        } else {
            self.load(block..block + 1);
        }
        self.segment.input.need(unpack(self, block, with_positions, into), DAMAGE);
    }

    /// Appends the places of the term in one field of one row.
    pub fn places(&mut self, row: u32, field: usize, out: &mut Vec<Place>) {
        let block = self.last_rows.partition_point(|&last| last < row);
        if block < self.last_rows.len() {
            self.segment.input.need(places(self, block, row, field, out), DAMAGE);
        }
    }
}

vectorized! {
    fn unpack(postings: &Postings, block: usize, with_positions: bool, into: &mut Block) -> Option<()> {
        let (packed, mut streams) = (postings.packed(block), postings.streams);
        streams.positions &= streams.words > 1 || with_positions;
        into.clear();
        packed.rows.rows(packed.base, &mut into.rows)?;
        let is_rising = into.rows.iter().zip(&into.rows[1..]).fold(true, |all, (a, b)| all & (a < b));
        let last = into.rows[packed.len - 1];
        let is_within = into.rows[0] >= packed.base && last <= postings.last_rows[block] && last < postings.segment.rows();
        (is_rising && is_within).then_some(())?;
        let mut reader = Reader(&postings.details);
        for (at, field) in into.fields.iter_mut().enumerate() {
            if packed.fields >> at & 1 == 0 {
                field.tf.reset(packed.len).fill(0);
                continue;
            }
            packed.tf(at)?.counts(&mut field.tf)?;
            let count = postings.occurrences_in(at, field.tf.iter().copied().map(u64::from).sum())?;
            PackedOccurrences::read(&mut reader, streams, count)?.unpack(count, with_positions, field)?;
            (field.words.iter().fold(0, |most, &word| word.max(most)) < streams.words as u32).then_some(())?;
        }
        Some(())
    }

    fn places(postings: &mut Postings, block: usize, row: u32, field: usize, out: &mut Vec<Place>) -> Option<()> {
        postings.load_occurrences(block);
        let (packed, mut reader) = (postings.packed(block), Reader(&postings.details));
        let Some(nth) = packed.rows.find_row(row.wrapping_sub(packed.base)) else { return Some(()) };
        for at in set_bits(packed.fields).take_while(|&at| at <= field) {
            let tfs = packed.tf(at)?;
            let count = postings.occurrences_in(at, tfs.sum(packed.len))?;
            let occurrences = PackedOccurrences::read(&mut reader, postings.streams, count)?;
            if at == field {
                let start = postings.occurrences_in(at, tfs.sum(nth))?;
                occurrences.places(start..start + tfs.count_at(nth) as usize, out);
            }
        }
        Some(())
    }
}
