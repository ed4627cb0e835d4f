//! Merges segments into one, leaving out their dead rows. It streams: only maps of row numbers are held whole.

use super::block::Block;
use super::dictionary::{Cursor, Union};
use super::io::Sink;
use super::keys::KeyColumnWriter;
use super::postings::Postings;
use super::term::{Term, Text};
use super::writer::Writer;
use super::{Segment, WINDOW};
use crate::row::Schema;
use smallvec::SmallVec;
use std::cmp::Reverse;
use std::collections::BinaryHeap;

const DEAD: u32 = u32::MAX;
/// More would let a term's blocks outgrow their 32-bit offsets.
const MOST_ROWS: u64 = 1 << 26;

/// About the most bytes that a merge of so many rows, dead ones included, holds. `usize::MAX / 2` if it is too large.
pub fn merge_memory(schema: &Schema, rows: u64, inputs: usize) -> usize {
    if rows > MOST_ROWS || inputs > u16::MAX.into() {
        return usize::MAX / 2;
    }
    // The new row and the input of each row, its lengths and pooled terms, and either a column's new codes or a term's blocks.
    let per_row = 4 + 2 + 3 * schema.fields + if schema.columns > 0 { 4 } else { 2 };
    rows as usize * per_row + inputs * (rows as usize / inputs.max(1) * 4).min(4 * WINDOW) + inputs * (32 << 10)
}

/// There must be a segment, and no TID may be live in two. Returns the number of rows written.
pub fn merge(segments: &[Segment], sink: &mut dyn Sink) -> u32 {
    let segments: Vec<Segment> = segments.iter().map(Segment::keeping_nothing).collect();
    let mut order =
        Order { origins: Vec::new(), new_rows: segments.iter().map(|own| vec![DEAD; own.rows() as usize]).collect() };
    let schema = segments[0].schema();
    let mut writer = Writer::new(sink, schema, order.fill(&segments));
    for field in 0..schema.fields {
        let lengths = segments.iter().map(|segment| (0..).zip(segment.memo.lengths[field].iter(&segment.input)));
        writer.push_lengths(order.interleave(lengths).map(|(_, _, length)| length));
    }
    for column in 0..schema.columns {
        merge_column(&segments, &order, column, &mut writer);
    }
    let mut inputs: Vec<Input> = segments.iter().zip(&order.new_rows).map(Input::new).collect();
    let mut keys = Union::new(segments.iter().map(|segment| segment.memo.dictionary.cursor(&segment.input)));
    let mut queue = BinaryHeap::new();
    while let Some(holders) = keys.advance() {
        merge_key(holders, &mut inputs, &mut queue, &mut writer);
    }
    writer.finish(segments.iter().any(|segment| segment.live_rows() < segment.rows()))
}

/// How the inputs' rows follow each other in the result.
struct Order {
    /// The input of each new row.
    origins: Vec<u16>,
    new_rows: Vec<Vec<u32>>,
}

impl Order {
    /// Gives the live TIDs in order, and notes where they came from.
    fn fill(&mut self, segments: &[Segment]) -> impl Iterator<Item = crate::row::Tid> {
        self.origins.reserve_exact(segments.iter().map(|segment| segment.live_rows() as usize).sum());
        let inputs =
            (0u16..).zip(segments).map(|(input, own)| own.live_tids().map(move |(row, tid)| (tid, input, row)));
        itertools::kmerge(inputs).map(|(tid, input, row)| {
            self.new_rows[usize::from(input)][row as usize] = self.origins.len() as u32;
            self.origins.push(input);
            tid
        })
    }

    /// Turns each input's (row, value), in order of rows, into (new row, input, value) in order of new rows.
    fn interleave<I>(&self, inputs: impl Iterator<Item = I>) -> impl Iterator<Item = (u32, usize, u32)>
    where
        I: Iterator<Item = (u32, u32)>,
    {
        let live = |(values, rows): (I, _)| {
            let rows: &Vec<u32> = rows;
            values.map(|(row, value)| (rows[row as usize], value)).filter(|(row, _)| *row != DEAD).peekable()
        };
        let (mut inputs, mut row): (Vec<_>, _) = (inputs.zip(&self.new_rows).map(live).collect(), 0);
        std::iter::from_fn(move || {
            loop {
                let input = usize::from(*self.origins.get(row as usize)?);
                match inputs[input].next_if(|(own, _)| *own == row) {
                    Some((_, value)) => return Some((row, input, value)),
                    None => row += 1,
                }
            }
        })
    }
}

fn merge_column(segments: &[Segment], order: &Order, column: usize, writer: &mut Writer) {
    let entries = || order.interleave(segments.iter().map(|segment| segment.keys(column).entries()));
    let mut codes: Vec<Vec<u32>> = segments.iter().map(|own| vec![0; own.keys(column).code_count() as usize]).collect();
    entries().for_each(|(_, input, code)| codes[input][code as usize] = code);
    let mut keys = Union::new(segments.iter().map(|segment| segment.memo.columns[column].keys.cursor(&segment.input)));
    let mut merged = KeyColumnWriter::default();
    while let Some(holders) = keys.advance() {
        if holders.iter().any(|(input, cursor)| codes[*input][cursor.number() as usize + 1] != 0) {
            let code = merged.push(&mut writer.out, holders[0].1.key());
            holders.iter().for_each(|(input, cursor)| codes[*input][cursor.number() as usize + 1] = code);
        }
    }
    let has_arrays = segments.iter().any(|segment| segment.memo.columns[column].rows.is_some());
    let entries = || entries().map(|(row, input, code)| (row, codes[input][code as usize]));
    let merged = merged.finish(&mut writer.out, has_arrays, entries);
    writer.push_column(merged);
}

/// Inputs by their next row.
type Queue = BinaryHeap<Reverse<(u32, usize)>>;

fn merge_key(holders: &[(usize, Box<Cursor>)], inputs: &mut [Input], queue: &mut Queue, writer: &mut Writer) {
    crate::interrupt::check();
    let (key, mut stem) = (holders[0].1.key(), None);
    let mut words: SmallVec<[(Text, u64); 2]> = SmallVec::new();
    for (input, cursor) in holders {
        let input = &mut inputs[*input];
        let head = input.segment.head(key, cursor.value());
        stem = stem.or_else(|| head.stem.filter(|stem| input.segment.may_have_word(stem, key)));
        input.term = head.term;
        for (word, rows) in input.words().filter(|(_, rows)| *rows > 0) {
            match words.iter_mut().find(|(own, _)| own == word) {
                Some((_, total)) => *total += rows,
                None => words.push((word.clone(), rows)),
            }
        }
    }
    words.sort_by_key(|(_, rows)| Reverse(*rows));
    let rows = words.iter().map(|(_, rows)| rows).sum();
    let words: SmallVec<[Text; 1]> = words.into_iter().map(|(word, _)| word).collect();

    writer.begin_key(key, &words, rows);
    queue.extend(holders.iter().filter_map(|&(input, _)| Some(Reverse((inputs[input].open(&words)?, input)))));
    while let Some(Reverse((_, input))) = queue.pop() {
        let limit = queue.peek().map_or(DEAD, |Reverse((row, _))| *row);
        if let Some(next) = inputs[input].copy_below(limit, writer) {
            queue.push(Reverse((next, input)));
        }
    }
    writer.end_key(key, words, stem);
}

/// One segment's postings of the term at hand.
struct Input<'a> {
    segment: &'a Segment,
    new_rows: &'a [u32],
    term: Option<Term>,
    postings: Option<Postings<'a>>,
    new_words: Vec<u32>,
    /// With new row and word numbers.
    block: Block,
    next_block: usize,
    /// The next posting of the block, and the next occurrence in each field.
    at: usize,
    occurrences_at: Vec<usize>,
}

impl<'a> Input<'a> {
    fn new((segment, new_rows): (&'a Segment, &'a Vec<u32>)) -> Self {
        let (fields, (term, postings, new_words)) = (segment.schema().fields, Default::default());
        let (block, occurrences_at) = (Block::new(fields), vec![0; fields]);
        Self { segment, new_rows, term, postings, new_words, block, next_block: 0, at: 0, occurrences_at }
    }

    fn words(&self) -> impl Iterator<Item = (&Text, u64)> {
        let words = self.term.iter().flat_map(|term| term.words.iter().enumerate().map(move |word| (term, word)));
        words.map(|(term, (number, word))| (word, term.counts.word(number).rows()))
    }

    /// Starts on the term, whose words are now these. Returns its first new row.
    fn open(&mut self, words: &[Text]) -> Option<u32> {
        let term = self.term.as_ref()?;
        self.new_words.clear();
        self.new_words
            .extend(term.words.iter().map(|own| words.iter().position(|word| word == own).unwrap_or(0) as u32));
        match &mut self.postings {
            Some(postings) => postings.open(term.listing()),
            None => self.postings = Some(Postings::new(self.segment, term.listing())),
        }
        (self.next_block, self.at) = (0, self.block.rows.len());
        self.next_live()
    }

    fn next_live(&mut self) -> Option<u32> {
        loop {
            match self.block.rows.get(self.at) {
                Some(&DEAD) => self.take(1, None),
                Some(&row) => return Some(row),
                None => self.unpack_next()?,
            }
        }
    }

    fn unpack_next(&mut self) -> Option<()> {
        let postings = self.postings.as_mut().filter(|postings| self.next_block < postings.last_rows().len())?;
        crate::interrupt::check();
        postings.unpack(self.next_block, true, &mut self.block);
        self.block.rows.iter_mut().for_each(|row| *row = self.new_rows[*row as usize]);
        if !self.new_words.iter().zip(0..).all(|(&new, old)| new == old) {
            let words = self.block.fields.iter_mut().flat_map(|field| field.words.iter_mut());
            words.for_each(|word| *word = self.new_words[*word as usize]);
        }
        (self.next_block, self.at) = (self.next_block + 1, 0);
        self.occurrences_at.fill(0);
        Some(())
    }

    /// Writes the postings whose new rows are below `limit`. Returns the next new row.
    fn copy_below(&mut self, limit: u32, writer: &mut Writer) -> Option<u32> {
        loop {
            let room = writer.make_room();
            let count = self.block.rows[self.at..].iter().take(room).take_while(|&&row| row < limit).count();
            self.take(count, Some(&mut writer.block));
            let next = self.next_live()?;
            if next > limit {
                return Some(next);
            }
        }
    }

    /// Moves past so many postings, adding them to a block if one is given.
    fn take(&mut self, count: usize, mut into: Option<&mut Block>) {
        let postings = self.at..self.at + count;
        self.at += count;
        if let Some(into) = &mut into {
            into.rows.extend(&self.block.rows[postings.clone()]);
        }
        for (nth, (field, at)) in self.block.fields.iter().zip(&mut self.occurrences_at).enumerate() {
            let tfs = &field.tf[postings.clone()];
            let occurrences = *at..*at + tfs.iter().sum::<u32>() as usize;
            *at = occurrences.end;
            if let Some(into) = into.as_mut().map(|into| &mut into.fields[nth]) {
                into.tf.extend(tfs);
                into.steps.extend(&field.steps[occurrences.clone()]);
                into.spans.extend(&field.spans[occurrences.clone()]);
                into.words.extend(&field.words[occurrences]);
            }
        }
    }
}
