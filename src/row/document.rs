//! One table row's values, before analysis.

use crate::pattern::MAX_SLOP;
use crate::text::{Analyzer, Word};
use serde::{Deserialize, Serialize};
use std::ops::Range;

/// The shape of an index.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Schema {
    /// Text columns, 1 to 32.
    pub fields: usize,
    /// Filter columns.
    pub columns: usize,
    pub positions: bool,
}

/// Positions left empty between the values of a field, so that no phrase reaches from one to the next.
const VALUE_GAP: u32 = MAX_SLOP + 1;

/// The most values (array elements, JSON strings) with words that a field can have: with their gaps and the
/// words of a gigabyte of text, positions stay within 32 bits.
pub const MAX_VALUES: usize = 3_000_000;

/// A buffer that serves row after row.
#[derive(Default)]
pub struct Document {
    text: String,
    values: Vec<(usize, Range<usize>)>,
    key_bytes: Vec<u8>,
    keys: Vec<(usize, Range<usize>)>,
}

impl Document {
    pub fn new() -> Self {
        Self::default()
    }

    pub fn clear(&mut self) {
        self.text.clear();
        self.values.clear();
        self.key_bytes.clear();
        self.keys.clear();
    }

    /// Adds one value of a text field. Fields come in rising order, with at most `MAX_VALUES` values each.
    pub fn push_text(&mut self, field: usize, text: &str) {
        self.values.push((field, self.text.len()..self.text.len() + text.len()));
        self.text.push_str(text);
    }

    /// Adds one key of a filter column. A column with no key is NULL.
    pub fn push_key(&mut self, column: usize, key: &[u8]) {
        self.keys.push((column, self.key_bytes.len()..self.key_bytes.len() + key.len()));
        self.key_bytes.extend_from_slice(key);
    }

    pub fn keys(&self) -> impl Iterator<Item = (usize, &[u8])> {
        self.keys.iter().map(|(column, range)| (*column, &self.key_bytes[range.clone()]))
    }

    /// Gives each word with its field, and its position in the whole field. Sets the fields' lengths.
    pub fn split(&self, analyzer: &Analyzer, lengths: &mut [u32], mut each: impl FnMut(usize, Word<'_>)) {
        lengths.fill(0);
        for values in self.values.chunk_by(|a, b| a.0 == b.0) {
            let mut start = 0u32;
            for (field, range) in values {
                crate::interrupt::check();
                let words = analyzer.split(&self.text[range.clone()], |word| {
                    each(*field, Word { position: word.position.saturating_add(start), ..word });
                });
                lengths[*field] = lengths[*field].saturating_add(words);
                if words > 0 {
                    start = start.saturating_add(words).saturating_add(VALUE_GAP);
                }
            }
        }
    }
}
