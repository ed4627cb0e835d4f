//! Turns a document into a row's bytes.

use super::{Document, Lexicon, Row, Schema, Tid, term_hash};
use crate::bytes::{put_size, put_string, put_varint};
use crate::pattern::Place;
use crate::text::Analyzer;
use std::cell::Cell;

/// A lexicon that has grown to this many bytes is dropped after the row that it served.
const LEXICON_BYTES: usize = 6 << 20;

thread_local! {
    /// The words seen lately.
    static LEXICON: Cell<Option<Lexicon>> = const { Cell::new(None) };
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
        let kept = LEXICON.take().filter(|lexicon| lexicon.analyzer == *analyzer);
        let mut lexicon = kept.unwrap_or_else(|| Lexicon::new(*analyzer));
        let (mut lengths, mut tokens) = (vec![0; schema.fields], Vec::with_capacity(128));
        let mut numbers = Vec::with_capacity(128);
        document.split(analyzer, &mut lengths, |field, word| {
            lexicon.push_number(word.text, &mut numbers);
            let place = Place { position: word.position, span: word.span };
            tokens.push(Token { word: 0, field: field as u8, place });
        });
        lexicon.settle(&mut numbers);
        for (token, number) in tokens.iter_mut().zip(numbers) {
            token.word = u64::from(term_hash(lexicon.term(number))) << 32 | u64::from(number);
        }
        tokens.sort_unstable();

        let (mut table, mut entries) = (Vec::with_capacity(1024), Vec::with_capacity(1024));
        for alike in tokens.chunk_by(|a, b| (a.word, a.field) == (b.word, b.field)) {
            let (hash, number) = ((alike[0].word >> 32) as u32, alike[0].word as u32);
            table.extend(hash.to_le_bytes());
            table.extend(u32::try_from(entries.len()).expect("a row's entries take under 4 GB").to_le_bytes());
            put_string(&mut entries, lexicon.term(number));
            put_string(&mut entries, lexicon.stem(number).map_or(b"", |_| lexicon.written(number)));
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
        LEXICON.set((lexicon.memory() < LEXICON_BYTES).then_some(lexicon));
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
