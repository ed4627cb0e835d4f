//! Finds plain ASCII words a block at a time, from bit masks.

use super::Word;
use crate::bytes::set_bits;
use crate::simd::{mask_of, text_of};

pub(super) const BLOCK: usize = 64;

/// The words that end within one block, and before any byte that is not ASCII or may join two words.
pub(super) struct Plain {
    /// The block from its first, second and third byte on. Only letters and digits are folded truly.
    pub lowered: [[u8; BLOCK]; 3],
    /// The block's place in the text.
    pub offset: usize,
    /// A bit for each word's first byte, and one for the byte after its last.
    pub starts: u64,
    pub ends: u64,
    /// The first word's.
    position: u32,
    /// The first byte that is still to be read.
    pub rest: usize,
    /// Whether no plain word can be found from there.
    pub is_stuck: bool,
}

impl Plain {
    /// Classifies the bytes without branches, so that the compiler uses vector instructions.
    #[inline(always)]
    pub fn at(text: &[u8], offset: usize, position: u32) -> Self {
        let (left, mut padded) = (&text[offset..], [b' '; BLOCK + 3]);
        let bytes = left.first_chunk().unwrap_or_else(|| {
            padded[..left.len()].copy_from_slice(left);
            &padded
        });
        let is_digit = |byte: u8| byte.wrapping_sub(b'0') < 10;
        let is_alphanumeric = |byte: u8| ((byte | 0x20).wrapping_sub(b'a') < 26) | is_digit(byte);
        let (mut lowered, [mut alphanumeric, mut joining, mut foreign]) = ([[0; BLOCK]; 3], [[false; BLOCK]; 3]);
        for at in 0..BLOCK {
            let (byte, next, third, fourth) = (bytes[at], bytes[at + 1], bytes[at + 2], bytes[at + 3]);
            let (is_dotted, is_hyphen) = (is_digit(byte) & (next == b'.'), byte == b'-');
            let is_sign = (byte == b'+') | (byte == b'#');
            [lowered[0][at], lowered[1][at], lowered[2][at]] = [(byte | 0x20) & 0x7F, next | 0x20, third | 0x20];
            alphanumeric[at] = is_alphanumeric(byte);
            joining[at] = is_dotted & is_digit(third) | is_hyphen & is_alphanumeric(next) | is_sign;
            // What follows may fold to a letter or digit, or combine with what is before it.
            foreign[at] = !byte.is_ascii() | (is_dotted | is_hyphen | is_sign) & !(next | third | fourth).is_ascii();
        }
        let (alphanumeric, joining, foreign) = (mask_of(alphanumeric), mask_of(joining), mask_of(foreign));
        let special = joining & (alphanumeric | alphanumeric << 1) | foreign;
        let starts = alphanumeric & !(alphanumeric << 1);
        let ends = !alphanumeric & alphanumeric << 1 & !special & special.wrapping_sub(1);
        // The bytes before the last of those ends.
        let whole = u64::MAX.unbounded_shr(ends.leading_zeros() + 1);
        let done = (special | starts & !whole).trailing_zeros() as usize;
        let is_stuck = done == 0 || special != 0;
        Plain { lowered, offset, starts: starts & whole, ends, position, rest: offset + done, is_stuck }
    }

    #[inline(always)]
    pub fn count(&self) -> u32 {
        self.starts.count_ones()
    }

    #[inline(always)]
    pub fn words(&self) -> impl Iterator<Item = Word<'_>> {
        let (text, bytes) = (self.folded(), set_bits(self.starts).zip(set_bits(self.ends)));
        bytes.zip(0..).map(move |((start, end), nth)| self.word(text, nth, start, end))
    }

    /// The words that start at one of these bits.
    #[inline(always)]
    pub fn words_at(&self, bits: u64) -> impl Iterator<Item = Word<'_>> {
        let text = self.folded();
        set_bits(self.starts & bits).map(move |start| {
            let nth = (self.starts & ((1 << start) - 1)).count_ones();
            self.word(text, nth, start, start + (self.ends >> start).trailing_zeros() as usize)
        })
    }

    #[inline(always)]
    fn folded(&self) -> &str {
        text_of(&self.lowered[0]).expect("a block is ASCII")
    }

    #[inline(always)]
    fn word<'a>(&self, text: &'a str, nth: u32, start: usize, end: usize) -> Word<'a> {
        let range = self.offset + start..self.offset + end;
        Word { text: &text[start..end], position: self.position + nth, span: 1, range }
    }
}
