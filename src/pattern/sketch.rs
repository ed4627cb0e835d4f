//! Runs a speller's automaton over the first letters of 64 words at once, to rule nearly all of a dictionary out.

use super::spelling::{BAND, Bits, MAX_TYPOS, Speller};
use crate::bytes::set_bits;
use crate::simd::{mask_of, prefetch, vectorized};

const DEPTH: usize = 8;
const LANES: usize = 64;
const AHEAD: usize = 4;

/// For each of the first places, a byte for each of some words' letter there, or 0 past its end.
type Group = [[u8; LANES]; DEPTH];

/// A sketch has a group for each run of words. After those come two more sets of groups, with a lane for each run: its
/// lowest and its highest byte at each place. The words are in order, so those alone rule most runs out.
fn groups(words: usize) -> [usize; 2] {
    [words.div_ceil(LANES), words.div_ceil(LANES * LANES)]
}

/// The bytes of a sketch of so many words.
pub fn len(words: usize) -> usize {
    let [runs, outlines] = groups(words);
    (runs + 2 * outlines) * size_of::<Group>()
}

/// Letters that share a byte only let more words through.
fn byte_of(letter: u32) -> u8 {
    if letter < 0x80 { letter as u8 } else { letter as u8 | 0x80 }
}

/// The sketch starts as zeros, and its `words` are drawn in order.
pub fn draw(sketch: &mut [u8], words: usize, number: usize, word: &str) {
    let (all, [runs, outlines]) = (bytemuck::cast_slice_mut::<_, Group>(sketch), groups(words));
    let (run, lane, mut letters) = (number / LANES, number % LANES, word.chars());
    let places = [run, runs + run / LANES, runs + outlines + run / LANES];
    let [own, lowest, highest] = all.get_disjoint_mut(places).expect("the sketch is for so many words");
    for depth in 0..DEPTH {
        let byte = letters.next().map_or(0, |letter| byte_of(letter.into()));
        let (lowest, highest) = (&mut lowest[depth][run % LANES], &mut highest[depth][run % LANES]);
        (own[depth][lane], *highest) = (byte, byte.max(*highest));
        *lowest = if lane == 0 { byte } else { byte.min(*lowest) };
    }
}

/// What the automaton needs at each depth.
struct Steps {
    bands: [[u8; BAND]; DEPTH],
    /// The bits that let a word pass if it ends there, or in any case for a prefix.
    ends: [u8; DEPTH],
    is_prefix: bool,
}

impl Speller {
    /// The numbers of the words that it may admit, rising.
    pub fn sift(&self, sketch: &[u8], words: usize) -> Vec<u32> {
        let (runs, outlines) = bytemuck::cast_slice::<_, Group>(sketch).split_at(groups(words)[0]);
        let (lowest, highest) = outlines.split_at(outlines.len() / 2);
        let steps = Steps {
            bands: std::array::from_fn(|depth| self.band(depth).map(byte_of)),
            // A word that is still alive where the sketch ends must be looked at.
            ends: std::array::from_fn(|depth| if depth + 1 == DEPTH { !0 } else { self.end_bit(depth + 1) }),
            is_prefix: self.prefix,
        };
        let [sift_runs, sift_words] = match self.typos {
            MAX_TYPOS => [sift::<MAX_TYPOS, true>, sift::<MAX_TYPOS, false>],
            _ => [sift::<1, true>, sift::<1, false>],
        };
        let all: Vec<u32> = (0..lowest.len() as u32).collect();
        sift_words([runs; 2], &sift_runs([lowest, highest], &all, &steps, runs.len()), &steps, words)
    }
}

vectorized! {
    /// The lanes of the `chosen` groups that pass, of `len` in all. Without `IS_RANGE`, only the lowest bytes count.
    fn sift<const TYPOS: usize, const IS_RANGE: bool>(groups: [&[Group]; 2], chosen: &[u32], steps: &Steps, len: usize) -> Vec<u32> {
        let mut numbers = Vec::new();
        for (nth, &number) in chosen.iter().enumerate() {
            if let Some(&later) = chosen.get(nth + AHEAD) {
                groups[0][later as usize][..3 * TYPOS + 1].iter().for_each(|letters| prefetch(letters));
            }
            let (lowest, highest) = (&groups[0][number as usize], &groups[1][number as usize]);
            let (mut bits, mut passed) = (Bits::<LANES>::START, [0u8; LANES]);
            for depth in 0..DEPTH {
                let mut equal = [0; LANES];
                for (at, &typed) in steps.bands[depth].iter().enumerate() {
                    for ((equal, &low), &high) in equal.iter_mut().zip(&lowest[depth]).zip(&highest[depth]) {
                        *equal |= u8::from(if IS_RANGE { (low <= typed) & (typed <= high) } else { low == typed }) << at;
                    }
                }
                bits.advance(&equal);
                if steps.ends[depth] != 0 {
                    let next = lowest.get(depth + 1).filter(|_| !steps.is_prefix).unwrap_or(&[0; LANES]);
                    for ((passed, bits), &next) in passed.iter_mut().zip(&bits.within[TYPOS]).zip(next) {
                        *passed |= bits & if next == 0 { steps.ends[depth] } else { 0 };
                    }
                }
                if depth + 1 >= 2 * TYPOS && bits.within[TYPOS] == [0; LANES] {
                    break;
                }
            }
            if passed != [0; LANES] {
                let lanes = set_bits(mask_of(passed.map(|bits| bits != 0))).map(|lane| number as usize * LANES + lane);
                numbers.extend(lanes.filter(|&lane| lane < len).map(|lane| lane as u32));
            }
        }
        numbers
    }
}
