//! Runs a speller's automaton over the first letters of 64 words at once, to rule nearly all of a dictionary out.

use super::spelling::{BAND, Bits, MAX_TYPOS, Speller};
use crate::simd::{mask_of, prefetch, vectorized};

const DEPTH: usize = 8;
const LANES: usize = 64;
const AHEAD: usize = 8;

/// The bytes of a sketch of so many words. It has a plane for each of the first places, with a byte for each word's
/// letter there, or 0 past its end. Most words are out after two or three planes, so the rest is not even loaded.
pub fn len(words: usize) -> usize {
    words.next_multiple_of(LANES) * DEPTH
}

/// Letters that share a byte only let more words through.
fn byte_of(letter: u32) -> u8 {
    if letter < 0x80 { letter as u8 } else { letter as u8 | 0x80 }
}

pub fn draw(sketch: &mut [u8], number: usize, word: &str) {
    let planes = sketch.chunks_mut(sketch.len() / DEPTH);
    planes.zip(word.chars()).for_each(|(plane, letter)| plane[number] = byte_of(letter.into()));
}

impl Speller {
    /// The numbers of the words that it may admit, rising. Unused lanes can be among them.
    pub fn sift(&self, sketch: &[u8]) -> Vec<u32> {
        let bands = std::array::from_fn(|depth| self.band(depth).map(byte_of));
        let ends = std::array::from_fn(|depth| self.end_bit(depth + 1));
        let mut numbers = Vec::new();
        match self.typos {
            0 | 1 => sift::<1>(sketch.as_chunks().0, &bands, &ends, self.prefix, &mut numbers),
            _ => sift::<MAX_TYPOS>(sketch.as_chunks().0, &bands, &ends, self.prefix, &mut numbers),
        }
        numbers
    }
}

vectorized! {
    fn sift<const TYPOS: usize>(
        sketch: &[[u8; LANES]],
        bands: &[[u8; BAND]; DEPTH],
        ends: &[u8; DEPTH],
        is_prefix: bool,
        numbers: &mut Vec<u32>,
    ) {
        let groups = sketch.len() / DEPTH;
        for group in 0..groups {
            // The deeper planes are read too seldom for the CPU to see a pattern.
            (0..3 * TYPOS + 1).filter_map(|depth| sketch.get(depth * groups + group + AHEAD)).for_each(prefetch);
            let (mut bits, mut passed) = (Bits::<LANES>::START, [0u8; LANES]);
            for depth in 0..DEPTH {
                let (letters, mut equal) = (&sketch[depth * groups + group], [0; LANES]);
                for (at, &typed) in bands[depth].iter().enumerate() {
                    equal.iter_mut().zip(letters).for_each(|(equal, &own)| *equal |= u8::from(own == typed) << at);
                }
                bits.advance(&equal);
                // A word that is still alive where the sketch ends must be looked at.
                let end = if depth + 1 == DEPTH { !0 } else { ends[depth] };
                if end != 0 {
                    let next = sketch.get((depth + 1) * groups + group).filter(|_| !is_prefix).unwrap_or(&[0; LANES]);
                    for ((passed, bits), &next) in passed.iter_mut().zip(&bits.within[TYPOS]).zip(next) {
                        *passed |= bits & if next == 0 { end } else { 0 };
                    }
                }
                if depth + 1 >= 2 * TYPOS && bits.within[TYPOS] == [0; LANES] {
                    break;
                }
            }
            if passed == [0; LANES] {
                continue;
            }
            numbers.extend(crate::bytes::set_bits(mask_of(passed.map(|bits| bits != 0))).map(|lane| (group * LANES + lane) as u32));
        }
    }
}
