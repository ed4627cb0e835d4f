//! A hash of all that is indexed of a row but its positions, the same from a segment as from its text.

use super::Segment;
use super::block::Block;
use super::postings::Postings;
use crate::row::Row;
use std::hash::{BuildHasher, Hash};

/// Sums of these are compared within one process only.
fn hash(fact: impl Hash) -> u64 {
    foldhash::quality::FixedState::default().hash_one(fact)
}

fn of_length(field: usize, length: u32) -> u64 {
    hash((0u8, field, length))
}

fn of_key(column: usize, key: &[u8]) -> u64 {
    hash((1u8, column, key))
}

fn of_occurrence(field: usize, term: &[u8]) -> u64 {
    hash((2u8, field, term))
}

impl Row {
    pub fn fingerprint(&self) -> u64 {
        let lengths = self.lengths().iter().enumerate().map(|(field, &length)| of_length(field, length));
        let keys: foldhash::HashSet<u64> = self.keys().map(|(column, key)| of_key(column, key)).collect();
        let words = self.entries().map(|entry| of_occurrence(entry.field, entry.term).wrapping_mul(entry.count.into()));
        lengths.chain(keys).chain(words).fold(0, u64::wrapping_add)
    }
}

impl Segment {
    /// By row, dead ones too.
    pub fn fingerprints(&self) -> Vec<u64> {
        let (segment, mut sums) = (self.keeping_nothing(), vec![0u64; self.rows() as usize]);
        let mut add = |row: u32, more: u64| sums[row as usize] = sums[row as usize].wrapping_add(more);
        for (field, lengths) in segment.memo.lengths.iter().enumerate() {
            (0..).zip(lengths.iter(&segment.input)).for_each(|(row, length)| add(row, of_length(field, length)));
        }
        for column in 0..segment.schema().columns {
            let mut keys = segment.keys(column);
            let hashes: Vec<_> =
                (0..keys.code_count()).map(|code| keys.key(code).map(|key| of_key(column, key))).collect();
            keys.entries().for_each(|(row, code)| add(row, hashes[code as usize].unwrap_or(0)));
        }
        let mut block = Block::new(segment.schema().fields);
        for term in segment.all_terms() {
            let mut postings = Postings::new(&segment, term.listing());
            for number in 0..postings.last_rows().len() {
                crate::interrupt::check();
                postings.unpack(number, false, &mut block);
                for (at, field) in block.fields.iter().enumerate() {
                    let once = of_occurrence(at, &term.text);
                    block.rows.iter().zip(&*field.tf).for_each(|(&row, &tf)| add(row, once.wrapping_mul(tf.into())));
                }
            }
        }
        sums
    }
}
