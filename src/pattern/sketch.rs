//! Runs a speller's automaton over the first letters of 64 words at once, to rule nearly all of a dictionary out.

use super::spelling::{BAND, Bits, MAX_TYPOS, Speller};
use crate::bytes::set_bits;
use crate::simd::{mask_of, prefetch, vectorized};

const DEPTH: usize = 8;
const LANES: usize = 64;
const AHEAD: usize = 4;

/// For each of the first places, a byte for each of some words' letter there, or 0 past its end.
type Group = [[u8; LANES]; DEPTH];

/// A sketch has a group for each run of words. After those come groups whose words are what the words of each run begin
/// with: the words are in order, so that rules most runs out.
fn groups(words: usize) -> [usize; 2] {
    [words.div_ceil(LANES), words.div_ceil(LANES * LANES)]
}

/// The bytes of a sketch of so many words.
pub fn len(words: usize) -> usize {
    groups(words).iter().sum::<usize>() * size_of::<Group>()
}

/// Letters that share a byte only let more words through.
fn byte_of(letter: u32) -> u8 {
    if letter < 0x80 { letter as u8 } else { letter as u8 | 0x80 }
}

/// The sketch starts as zeros, and its `words` are drawn in order.
pub fn draw(sketch: &mut [u8], words: usize, number: usize, word: &str) {
    let (runs, beginnings) = bytemuck::cast_slice_mut::<_, Group>(sketch).split_at_mut(groups(words)[0]);
    let (run, lane, mut letters, mut is_shared) = (number / LANES, number % LANES, word.chars(), true);
    for (own, shared) in runs[run].iter_mut().zip(&mut beginnings[run / LANES]) {
        own[lane] = letters.next().map_or(0, |letter| byte_of(letter.into()));
        is_shared &= lane == 0 || shared[run % LANES] == own[lane];
        shared[run % LANES] = if is_shared { own[lane] } else { 0 };
    }
}

/// What the automaton needs at each depth.
struct Steps {
    bands: [[u8; BAND]; DEPTH],
    /// The bits that let a word pass if it ends there, and if it goes on.
    at_end: [u8; DEPTH],
    going_on: [u8; DEPTH],
}

impl Speller {
    /// The numbers of the words that it may admit, rising.
    pub fn sift(&self, sketch: &[u8], words: usize) -> Vec<u32> {
        let (runs, beginnings) = bytemuck::cast_slice::<_, Group>(sketch).split_at(groups(words)[0]);
        let bands = std::array::from_fn(|depth| self.band(depth).map(byte_of));
        // A word that is still alive where the sketch ends must be looked at.
        let at_end = std::array::from_fn(|depth| if depth + 1 == DEPTH { !0 } else { self.end_bit(depth + 1) });
        let steps = Steps { bands, at_end, going_on: if self.prefix { at_end } else { [0; DEPTH] } };
        let sift = if self.typos < MAX_TYPOS { sift::<1> } else { sift::<MAX_TYPOS> };
        let all: Vec<u32> = (0..beginnings.len() as u32).collect();
        let alive = sift(beginnings, &all, &Steps { at_end: [!0; DEPTH], ..steps }, runs.len());
        sift(runs, &alive, &steps, words)
    }
}

vectorized! {
    /// The words of the `chosen` groups that pass, of `words` in all.
    fn sift<const TYPOS: usize>(groups: &[Group], chosen: &[u32], steps: &Steps, words: usize) -> Vec<u32> {
        let mut numbers = Vec::new();
        for (nth, &number) in chosen.iter().enumerate() {
            if let Some(&later) = chosen.get(nth + AHEAD) {
                groups[later as usize][..3 * TYPOS + 1].iter().for_each(prefetch);
            }
            let (group, mut bits, mut passed) = (&groups[number as usize], Bits::<LANES>::START, [0u8; LANES]);
            for (depth, letters) in group.iter().enumerate() {
                let mut equal = [0; LANES];
                for (at, &typed) in steps.bands[depth].iter().enumerate() {
                    equal.iter_mut().zip(letters).for_each(|(equal, &own)| *equal |= u8::from(own == typed) << at);
                }
                bits.advance(&equal);
                let (at_end, going_on) = (steps.at_end[depth], steps.going_on[depth]);
                if at_end != 0 {
                    let next = group.get(depth + 1).unwrap_or(&[0; LANES]);
                    for ((passed, bits), &next) in passed.iter_mut().zip(&bits.within[TYPOS]).zip(next) {
                        *passed |= bits & if next == 0 { at_end } else { going_on };
                    }
                }
                if depth + 1 >= 2 * TYPOS && bits.within[TYPOS] == [0; LANES] {
                    break;
                }
            }
            if passed != [0; LANES] {
                let lanes = set_bits(mask_of(passed.map(|bits| bits != 0))).map(|lane| number as usize * LANES + lane);
                numbers.extend(lanes.filter(|&word| word < words).map(|word| word as u32));
            }
        }
        numbers
    }
}
