//! A filter column's codes, in chunks of one window, stored a binary digit at a time.
//!
//! They take no more bits than the highest needs, and a comparison settles 512 rows with a few instructions.

use super::WINDOW;
use super::io::{Chunk, Input, Output};
use crate::simd::vectorized;
use serde::{Deserialize, Serialize};
use std::ops::Range;
use std::rc::Rc;

/// A chunk has, for each so many rows, a plane for each digit of their codes, the lowest first.
const GROUP: usize = 512;
type Plane = [[u8; 8]; GROUP / 64];

/// With more ranges than this, it is quicker to look each row's code up among them.
const MOST_COMPARED: usize = 256;

#[derive(Serialize, Deserialize)]
pub struct Codes {
    parts: Vec<Part>,
}

#[derive(Serialize, Deserialize)]
struct Part {
    chunk: Chunk,
    len: usize,
    digits: usize,
}

impl Codes {
    pub fn write(out: &mut Output, mut codes: impl Iterator<Item = u32>) -> Self {
        let windows = std::iter::repeat_with(|| codes.by_ref().take(WINDOW).collect::<Vec<_>>());
        let parts = windows.take_while(|codes| !codes.is_empty()).map(|codes| {
            let digits = codes.iter().fold(1, |all, code| all | code).ilog2() as usize + 1;
            let chunk = out.chunk(|out| codes.chunks(GROUP).for_each(|group| put_planes(group, digits, out)));
            Part { chunk, len: codes.len(), digits }
        });
        Self { parts: parts.collect() }
    }

    /// Each is best dropped before the next is taken.
    pub fn windows<'a>(&'a self, input: &'a Input) -> impl Iterator<Item = Planes> {
        let mut spare = Rc::default();
        self.parts.iter().map(move |part| {
            crate::interrupt::check();
            Planes { bytes: input.chunk_in_passing(&part.chunk, &mut spare), len: part.len, digits: part.digits }
        })
    }

    pub fn window(&self, input: &Input, window: usize) -> Planes {
        let part = input.need(self.parts.get(window), "a row number is out of range");
        Planes { bytes: input.chunk(&part.chunk), len: part.len, digits: part.digits }
    }

    pub fn iter<'a>(&'a self, input: &'a Input) -> impl Iterator<Item = u32> {
        self.windows(input).flat_map(|planes| planes.all())
    }
}

/// One window of codes. Rows are taken modulo the window.
pub struct Planes {
    bytes: Rc<Vec<u8>>,
    len: usize,
    digits: usize,
}

impl Planes {
    #[inline(always)]
    fn groups(&self) -> std::slice::ChunksExact<'_, Plane> {
        self.bytes.as_chunks().0.as_chunks().0[..self.len.div_ceil(GROUP) * self.digits].chunks_exact(self.digits)
    }

    #[inline]
    pub fn get(&self, row: u32) -> u32 {
        let at = (row as usize % WINDOW).min(self.len - 1);
        let planes = &self.bytes.as_chunks::<{ GROUP / 8 }>().0[at / GROUP * self.digits..][..self.digits];
        planes.iter().rev().fold(0, |code, plane| code << 1 | u32::from(plane[at % GROUP / 8] >> (at % 8) & 1))
    }

    pub fn all(&self) -> Vec<u32> {
        all(self)
    }

    /// Sets the bits of the rows whose code is in one of the ranges, which are sorted and apart.
    pub fn select(&self, ranges: &[Range<u32>], words: &mut [u64]) {
        if ranges.len() <= MOST_COMPARED {
            return select(self, ranges, &mut words[..self.len.div_ceil(64)]);
        }
        for (row, code) in self.all().into_iter().enumerate() {
            let next = ranges.get(ranges.partition_point(|range| range.end <= code));
            words[row / 64] |= u64::from(next.is_some_and(|range| range.start <= code)) << (row % 64);
        }
    }
}

/// The rows of a group whose code is below `limit`.
#[inline(always)]
fn below(planes: &[Plane], limit: u32) -> [u64; GROUP / 64] {
    let mut below = [0; GROUP / 64];
    for (digit, plane) in planes.iter().enumerate() {
        // A lower digit decides only where this one is the limit's.
        let of_limit = 0u64.wrapping_sub((limit >> digit & 1).into());
        for (below, &ones) in below.iter_mut().zip(plane) {
            let zeros = !u64::from_le_bytes(ones);
            *below = zeros & of_limit | (zeros | of_limit) & *below;
        }
    }
    if u64::from(limit) >> planes.len() == 0 { below } else { [!0; GROUP / 64] }
}

vectorized! {
    fn put_planes(codes: &[u32], digits: usize, out: &mut Vec<u8>) {
        let mut group = [0; GROUP];
        group[..codes.len()].copy_from_slice(codes);
        for digit in 0..digits {
            for codes in group.as_chunks::<64>().0 {
                out.extend(crate::simd::mask_of(codes.map(|code| code >> digit & 1 == 1)).to_le_bytes());
            }
        }
    }

    fn all(from: &Planes) -> Vec<u32> {
        let mut all = vec![0; from.len.next_multiple_of(GROUP)];
        for (codes, planes) in all.as_chunks_mut::<GROUP>().0.iter_mut().zip(from.groups()) {
            for (nth, codes) in codes.as_chunks_mut::<32>().0.iter_mut().enumerate() {
                for (digit, plane) in planes.iter().enumerate() {
                    let ones = u32::from_le_bytes(plane.as_flattened().as_chunks().0[nth]);
                    for (row, code) in codes.iter_mut().enumerate() {
                        *code |= if ones & 1 << row == 0 { 0 } else { 1 << digit };
                    }
                }
            }
        }
        all.truncate(from.len);
        all
    }

    fn select(from: &Planes, ranges: &[Range<u32>], words: &mut [u64]) {
        for (words, planes) in words.chunks_mut(GROUP / 64).zip(from.groups()) {
            for range in ranges {
                let (too_low, not_too_high) = (below(planes, range.start), below(planes, range.end));
                words.iter_mut().zip(too_low).zip(not_too_high).for_each(|((word, low), within)| *word |= within & !low);
            }
        }
        words[words.len() - 1] &= !0 >> (from.len.next_multiple_of(64) - from.len);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::search::tests::random::Stored;
    use proptest::prelude::*;

    proptest! {
        #[test]
        fn codes_come_back_and_compare(
            codes in prop::collection::vec(any::<u32>(), 1..1500),
            ends in prop_oneof![prop::collection::vec(any::<u32>(), 0..8), prop::collection::vec(any::<u32>(), 700)],
            shift in 0..32u32,
        ) {
            let codes: Vec<u32> = codes.iter().map(|code| code >> shift >> 1).collect();
            let ends: std::collections::BTreeSet<u32> = ends.iter().map(|end| end >> shift).chain([0]).collect();
            let ranges: Vec<_> = itertools::Itertools::tuples(ends.into_iter()).map(|(start, end)| start..end).collect();
            let mut bytes = Vec::new();
            let mut out = Output::new(&mut bytes);
            let stored = Codes::write(&mut out, codes.iter().copied());
            out.finish(&());
            let input = Input::new(Rc::new(Stored(bytes)));
            prop_assert!(stored.iter(&input).eq(codes.iter().copied()));
            for (planes, codes) in stored.windows(&input).zip(codes.chunks(WINDOW)) {
                let mut words = [0; WINDOW / 64];
                planes.select(&ranges, &mut words);
                let wanted = (0..).zip(codes).filter(|(_, code)| ranges.iter().any(|range| range.contains(code)));
                prop_assert!(super::super::rows_of(&words, 0).eq(wanted.map(|(row, _)| row)));
                prop_assert!((0..).zip(codes).all(|(row, &code)| planes.get(row) == code));
            }
        }
    }
}
