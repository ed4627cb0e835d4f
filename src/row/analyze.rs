//! Turns a document into a row's bytes.

use super::{Document, Row, Schema, Tid, term_hash};
use crate::bytes::{put_size, put_string, put_varint};
use crate::pattern::Place;
use crate::text::{Analyzer, Word};
use foldhash::HashMap;
use std::cell::Cell;

/// A lexicon that has grown to this many bytes is dropped after the row that it served.
const LEXICON_BYTES: usize = 3 << 20;

/// The words seen lately, so that each is stemmed once.
struct Lexicon {
    analyzer: Analyzer,
    numbers: HashMap<Box<str>, u32>,
    /// For each word, its term's hash and where its entry's beginning stands in `heads`.
    words: Vec<(u32, std::ops::Range<usize>)>,
    heads: Vec<u8>,
}

thread_local!(static LEXICON: Cell<Option<Lexicon>> = const { Cell::new(None) });

impl Lexicon {
    fn new(analyzer: Analyzer) -> Self {
        Self { analyzer, numbers: HashMap::default(), words: Vec::new(), heads: Vec::new() }
    }

    fn number(&mut self, word: &str) -> u32 {
        if let Some(&number) = self.numbers.get(word) {
            return number;
        }
        crate::interrupt::check();
        let (term, start, number) = (self.analyzer.term(word), self.heads.len(), self.words.len() as u32);
        put_string(&mut self.heads, term.as_bytes());
        put_string(&mut self.heads, if term == word { b"" } else { word.as_bytes() });
        self.words.push((term_hash(term.as_bytes()), start..self.heads.len()));
        self.numbers.insert(word.into(), number);
        number
    }

    fn bytes(&self) -> usize {
        self.words.len() * 96 + self.heads.len() * 2
    }
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Token {
    /// The term's hash above the word's number.
    word: u64,
    field: u8,
    place: Place,
}

impl Row {
    pub fn analyze(analyzer: &Analyzer, schema: &Schema, tid: Tid, document: &Document) -> Self {
        Self::analyze_only(analyzer, schema, tid, document, |_| true)
    }

    /// Has entries only for the words that are `wanted`, which is asked of each in order.
    pub fn analyze_only(
        analyzer: &Analyzer,
        schema: &Schema,
        tid: Tid,
        document: &Document,
        mut wanted: impl FnMut(&Word) -> bool,
    ) -> Self {
        let kept = LEXICON.take().filter(|lexicon| lexicon.analyzer == *analyzer);
        let mut lexicon = kept.unwrap_or_else(|| Lexicon::new(*analyzer));
        let (mut lengths, mut tokens) = (vec![0; schema.fields], Vec::with_capacity(128));
        document.split(analyzer, &mut lengths, |field, word| {
            if !wanted(&word) {
                return;
            }
            let number = lexicon.number(word.text);
            let hash = lexicon.words[number as usize].0;
            let place = Place { position: word.position, span: word.span };
            tokens.push(Token { word: u64::from(hash) << 32 | u64::from(number), field: field as u8, place });
        });
        tokens.sort_unstable();

        let (mut table, mut entries) = (Vec::with_capacity(1024), Vec::with_capacity(1024));
        for alike in tokens.chunk_by(|a, b| (a.word, a.field) == (b.word, b.field)) {
            let (hash, head) = &lexicon.words[alike[0].word as u32 as usize];
            table.extend(hash.to_le_bytes());
            table.extend(u32::try_from(entries.len()).expect("a row's entries take under 4 GB").to_le_bytes());
            entries.extend_from_slice(&lexicon.heads[head.clone()]);
            entries.push(alike[0].field);
            put_size(&mut entries, alike.len());
            let mut previous = 0;
            for Token { place, .. } in alike {
                put_varint(&mut entries, u64::from(place.position - previous) << 1 | u64::from(place.span != 1));
                if place.span != 1 {
                    put_varint(&mut entries, place.span);
                }
                previous = place.position;
            }
        }
        LEXICON.set((lexicon.bytes() < LEXICON_BYTES).then_some(lexicon));
        Self::assemble(tid, &lengths, document, &table, &entries)
    }

    fn assemble(tid: Tid, lengths: &[u32], document: &Document, table: &[u8], entries: &[u8]) -> Self {
        let mut keys = Vec::new();
        for (column, key) in document.keys() {
            put_size(&mut keys, column);
            put_string(&mut keys, key);
        }
        let mut bytes = Vec::with_capacity(32 + 5 * lengths.len() + keys.len() + table.len() + entries.len());
        bytes.extend([0; 4]);
        put_varint(&mut bytes, tid);
        put_size(&mut bytes, lengths.len());
        lengths.iter().for_each(|&length| put_varint(&mut bytes, length));
        put_string(&mut bytes, &keys);
        put_string(&mut bytes, table);
        bytes.extend_from_slice(entries);
        let checksum = crc32fast::hash(&bytes[4..]);
        bytes[..4].copy_from_slice(&checksum.to_le_bytes());
        Self::parse(bytes).expect("these bytes were just written")
    }
}
