//! Collects rows in memory, then writes them as a segment.

use super::block::Block;
use super::io::Sink;
use super::keys::KeyColumnWriter;
use super::words::{Occurrence, Words};
use super::writer::Writer;
use crate::row::{Document, Row, Schema, Tid};
use crate::text::Analyzer;
use std::ops::Range;

pub struct Builder {
    schema: Schema,
    tids: Vec<Tid>,
    /// By row, then field.
    lengths: Vec<u32>,
    words: Words,
    key_bytes: Vec<u8>,
    /// For each filter column, its keys with their rows.
    keys: Vec<Vec<(u32, Range<usize>)>>,
}

impl Builder {
    pub fn new(analyzer: Analyzer, schema: Schema) -> Self {
        let (words, (tids, lengths, key_bytes)) = (Words::new(analyzer), Default::default());
        Self { schema, tids, lengths, words, key_bytes, keys: vec![Vec::new(); schema.columns] }
    }

    pub fn rows(&self) -> u32 {
        self.tids.len() as u32
    }

    /// The most bytes that it holds, from now until it is finished.
    pub fn memory(&self) -> usize {
        let keys: usize = self.keys.iter().map(|keys| keys.capacity() * 24 + keys.len() * 8).sum();
        let rows =
            self.tids.capacity() * 8 + self.lengths.capacity() * 4 + self.tids.len() * (8 + 3 * self.schema.fields);
        self.words.memory() + self.key_bytes.capacity() + keys + rows
    }

    /// TIDs may come in any order, each once.
    pub fn add(&mut self, tid: Tid, document: &Document) {
        let (row, start) = (self.begin_row(tid, document.keys()), self.lengths.len());
        self.lengths.resize(start + self.schema.fields, 0);
        self.words.add_document(row, document, &mut self.lengths[start..]);
    }

    pub fn add_row(&mut self, analysed: &Row) {
        let row = self.begin_row(analysed.tid(), analysed.keys());
        self.lengths.extend_from_slice(analysed.lengths());
        self.words.add_analysed(row, analysed);
    }

    fn begin_row<'k>(&mut self, tid: Tid, keys: impl Iterator<Item = (usize, &'k [u8])>) -> u32 {
        let row = self.rows();
        self.tids.push(tid);
        for (column, key) in keys {
            self.keys[column].push((row, self.key_bytes.len()..self.key_bytes.len() + key.len()));
            self.key_bytes.extend_from_slice(key);
        }
        row
    }

    /// Returns the number of rows.
    pub fn finish(mut self, sink: &mut dyn Sink) -> u32 {
        let mut order: Vec<u32> = (0..self.rows()).collect();
        order.sort_by_key(|&arrival| self.tids[arrival as usize]);
        let mut rows = vec![0; order.len()];
        (0..).zip(&order).for_each(|(row, &arrival)| rows[arrival as usize] = row);

        let mut writer = Writer::new(sink, self.schema, order.iter().map(|&arrival| self.tids[arrival as usize]));
        for field in 0..self.schema.fields {
            writer
                .push_lengths(order.iter().map(|&arrival| self.lengths[arrival as usize * self.schema.fields + field]));
        }
        for keys in std::mem::take(&mut self.keys) {
            self.write_column(&mut writer, keys, &rows);
        }
        self.words.for_each_key(&rows, |key, stem, words, occurrences| {
            writer.begin_key(key, &words, occurrences.count());
            occurrences.for_each_row(|of_row| {
                writer.make_room();
                push_posting(&mut writer.block, of_row);
            });
            writer.end_key(key, words, stem);
        });
        writer.finish(false)
    }

    fn write_column(&self, writer: &mut Writer, mut keys: Vec<(u32, Range<usize>)>, rows: &[u32]) {
        let bytes = |(_, range): &(u32, Range<usize>)| &self.key_bytes[range.clone()];
        let (mut column, mut entries) = (KeyColumnWriter::default(), Vec::with_capacity(rows.len()));
        let mut has_key = vec![false; rows.len()];
        keys.sort_unstable_by_key(bytes);
        for alike in keys.chunk_by(|a, b| bytes(a) == bytes(b)) {
            let code = column.push(&mut writer.out, bytes(&alike[0]));
            entries.extend(alike.iter().map(|&(arrival, _)| (rows[arrival as usize], code)));
        }
        entries.iter().for_each(|&(row, _)| has_key[row as usize] = true);
        entries.extend((0..).zip(has_key).filter(|(_, has_key)| !has_key).map(|(row, _)| (row, 0)));
        entries.sort_unstable();
        entries.dedup();
        let column = column.finish(&mut writer.out, entries.len() > rows.len(), || entries.iter().copied());
        writer.push_column(column);
    }
}

/// Adds one row's occurrences of a term, which are in order of field and position.
#[inline(always)]
fn push_posting(block: &mut Block, mut occurrences: &[Occurrence]) {
    block.rows.push(occurrences[0].row);
    for (at, field) in block.fields.iter_mut().enumerate() {
        let (mut tf, mut previous) = (0, 0);
        while let [occurrence, rest @ ..] = occurrences
            && usize::from(occurrence.field) == at
        {
            field.steps.push(occurrence.position - previous);
            field.spans.push(occurrence.span);
            field.words.push(occurrence.word);
            (tf, previous, occurrences) = (tf + 1, occurrence.position, rest);
        }
        field.tf.push(tf);
    }
}
