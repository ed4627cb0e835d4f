//! A short word as one number, which is compared and hashed with no branch on its length.

use crate::simd::word_at;

const MOST_BYTES: usize = size_of::<u128>();

/// The bytes from the lowest on, and then zeros, which no word has. The default is no word.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Packed(u128);

impl Packed {
    /// `None` if the word is too long.
    pub(super) fn of(word: &str) -> Option<Packed> {
        let mut bytes = [0; MOST_BYTES];
        bytes.get_mut(..word.len())?.copy_from_slice(word.as_bytes());
        Some(Packed(u128::from_le_bytes(bytes)))
    }

    /// Of the word that the first `length` bytes fold to, which are ASCII letters and digits.
    #[inline(always)]
    pub(super) fn of_plain(bytes: &[u8], length: usize) -> Option<Packed> {
        let start = u128::from(word_at(bytes, 0)) | u128::from(word_at(bytes, 8)) << 64;
        let lowered = start | u128::from_le_bytes([0x20; MOST_BYTES]);
        (1..=MOST_BYTES).contains(&length).then(|| Packed(lowered & u128::MAX >> (8 * (MOST_BYTES - length))))
    }
}
