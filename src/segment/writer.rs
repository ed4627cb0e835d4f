//! Writes a segment in one pass: TIDs, lengths, filter columns, then each term in order.

use super::Memo;
use super::block::{BLOCK, Block, Streams};
use super::bounds::{self, Minima};
use super::codec::Buffer;
use super::column::Column;
use super::counts::Totals;
use super::dictionary::DictionaryWriter;
use super::initials::{Initial, Pool, Pooler};
use super::io::{Output, Sink, Span};
use super::keys::KeyColumn;
use super::term::{Counts, Head, Tally, Term, Text};
use super::tids::TidMap;
use crate::bytes::set_bits;
use crate::pattern::Fields;
use crate::row::{Schema, Tid};
use smallvec::SmallVec;

pub struct Writer<'a> {
    pub out: Output<'a>,
    memo: Memo,
    dictionary: DictionaryWriter,
    /// By field and row, capped. Bounds need them at random.
    lengths: Vec<Vec<u16>>,
    term: OpenTerm,
    pooler: Pooler,
    /// Whoever adds postings fills this, and calls `make_room` before each new row.
    pub block: Block,
    scratch: Buffer<u32>,
}

/// Occurrences go straight to the output; blocks and the skip table wait, so that they lie together.
#[derive(Default)]
struct OpenTerm {
    start: u64,
    streams: Streams,
    counts: Counts,
    blocks: Vec<u8>,
    last_rows: Vec<u32>,
    block_lens: Vec<u16>,
    /// By block, then field.
    minima: Vec<Minima>,
}

impl<'a> Writer<'a> {
    pub fn new(sink: &'a mut dyn Sink, schema: Schema, tids: impl Iterator<Item = Tid>) -> Self {
        let (mut out, mut rows) = (Output::new(sink), 0);
        let tids = TidMap::write(&mut out, tids.inspect(|_| rows += 1));
        let (lengths, columns, dictionary, initials, sketch) = Default::default();
        let totals = Totals::new(schema.fields);
        Self {
            out,
            memo: Memo {
                schema,
                rows,
                terms: 0,
                has_stale_words: false,
                totals,
                tids,
                lengths,
                columns,
                dictionary,
                initials,
                sketch,
            },
            dictionary: DictionaryWriter::default(),
            lengths: Vec::new(),
            term: OpenTerm::default(),
            pooler: Pooler::new(rows, schema.fields),
            block: Block::new(schema.fields),
            scratch: Buffer::default(),
        }
    }

    /// Adds the next field's length for every row.
    pub fn push_lengths(&mut self, lengths: impl Iterator<Item = u32>) {
        let (words, mut capped) = (&mut self.memo.totals.words[self.lengths.len()], Vec::new());
        capped.reserve_exact(self.memo.rows as usize);
        let lengths = lengths.inspect(|&length| {
            *words += u64::from(length);
            capped.push(length.try_into().unwrap_or(u16::MAX));
        });
        self.memo.lengths.push(Column::write(&mut self.out, lengths));
        self.lengths.push(capped);
        if self.lengths.len() == self.memo.schema.fields {
            for row in 0..self.memo.rows as usize {
                let fields = self.lengths.iter().rev().fold(0, |fields, own| fields << 1 | Fields::from(own[row] > 0));
                self.memo.totals.rows.add(fields, 1);
            }
        }
    }

    pub fn push_column(&mut self, column: KeyColumn) {
        self.memo.columns.push(column);
    }

    /// Starts on a key above all so far, which as a term has these words as written and about so many rows.
    pub fn begin_key(&mut self, key: &[u8], words: &[Text], rows: u64) {
        self.write_pool_before(key);
        self.pooler.begin_term(key, words, rows);
        self.begin_term(Streams { positions: self.memo.schema.positions, words: words.len() });
    }

    fn begin_term(&mut self, streams: Streams) {
        (self.term.start, self.term.streams) = (self.out.position(), streams);
        self.term.counts.words.resize(if streams.words > 1 { streams.words } else { 0 }, Tally::default());
    }

    fn write_pool_before(&mut self, key: &[u8]) {
        if !self.pooler.is_due_before(key) {
            return;
        }
        let pooler = std::mem::replace(&mut self.pooler, Pooler::new(self.memo.rows, self.memo.schema.fields));
        self.dictionary.flush(&mut self.out);
        self.begin_term(Streams { positions: false, words: 1 });
        let (letter, pool) = pooler.finish(|row, tfs| {
            self.make_room();
            self.block.rows.push(row);
            self.block.fields.iter_mut().zip(tfs).for_each(|(field, tf)| field.tf.push(tf));
        });
        let listing = self.end_term(SmallVec::new()).listing();
        let chunk = self.out.serialized(&Pool { listing, ..pool });
        self.memo.initials.push(Initial { letter, chunk });
    }

    /// Returns how many more rows the block takes: at least one.
    #[inline]
    pub fn make_room(&mut self) -> usize {
        if self.block.rows.len() == BLOCK {
            self.flush_block(false);
        }
        BLOCK - self.block.rows.len()
    }

    fn flush_block(&mut self, is_only: bool) {
        let (block, term) = (&self.block, &mut self.term);
        let span = self.out.append(|out| block.write_occurrences(term.streams, out));
        self.pooler.add_block(block);
        let occurrences = (!term.last_rows.is_empty() && term.streams.are_any()).then_some(span.start - term.start);
        let (base, start) = (term.last_rows.last().map_or(0, |last| last + 1), term.blocks.len());
        let last = if is_only { self.memo.rows - 1 } else { block.rows[block.rows.len() - 1] };
        block.write_postings(base..=last, occurrences, &mut term.blocks);
        block.count(|_| true, &mut term.counts);
        if !is_only {
            term.last_rows.push(last);
            term.block_lens.push((term.blocks.len() - start).try_into().expect("a block takes under 20 kB"));
            for (at, (field, all)) in block.fields.iter().zip(&self.lengths).enumerate() {
                let lengths = self.scratch.reset(if field.is_present() { block.rows.len() } else { 0 });
                lengths.iter_mut().zip(&*block.rows).for_each(|(length, &row)| *length = all[row as usize].into());
                term.minima.push(bounds::minima(&field.tf, lengths, self.memo.totals.pivot(at)));
            }
        }
        self.block.clear();
    }

    /// Adds the key: the term just written, if it has postings, and a word with another `stem`.
    pub fn end_key(&mut self, key: &[u8], words: SmallVec<[Text; 1]>, stem: Option<Text>) {
        let term = (!self.block.rows.is_empty()).then(|| self.end_term(words));
        self.pooler.end_key(key, term.as_ref(), stem.as_ref());
        self.memo.terms += u64::from(term.is_some());
        if term.is_some() || stem.is_some() {
            let body_len = term.as_ref().map_or(0, |term| term.body.len);
            let head = self.out.append(|out| Head { stem, term }.write(key, out));
            self.dictionary.push(&mut self.out, key, body_len, head.len);
        }
    }

    fn end_term(&mut self, words: SmallVec<[Text; 1]>) -> Term {
        self.flush_block(self.term.last_rows.is_empty());
        let (term, fields) = (&mut self.term, self.memo.schema.fields);
        let counts = std::mem::take(&mut term.counts);
        let postings = self.out.append(|out| {
            out.append(&mut term.blocks);
            out.extend(term.last_rows.drain(..).flat_map(u32::to_le_bytes));
            out.extend(term.block_lens.drain(..).flat_map(u16::to_le_bytes));
            for (field, nth) in set_bits(counts.term.fields()).flat_map(|field| [0, 1, 2].map(|nth| (field, nth))) {
                out.extend(term.minima.iter().skip(field).step_by(fields).flat_map(|minima| minima[nth].to_le_bytes()));
            }
        });
        term.minima.clear();
        let body = Span { start: term.start, len: postings.end() - term.start };
        Term { text: Text::new(), words, counts, body, occurrences_len: postings.start - term.start }
    }

    /// `has_stale_words` if some word as written may have lost its last row. Returns the number of rows.
    pub fn finish(mut self, has_stale_words: bool) -> u32 {
        self.write_pool_before(b"");
        self.memo.dictionary = self.dictionary.finish(&mut self.out);
        self.memo.has_stale_words = has_stale_words;
        self.out.finish(&self.memo);
        self.memo.rows
    }
}
