//! Runs of integers, each split into packed low bits and a high part in unary.
//!
//! Small counts are Rice codes; rising rows are Elias-Fano, or a plain bitmap when dense. All come within a few
//! percent of the entropy, decode with the same two kernels, and give up one value without decoding the rest. Counts
//! that are nearly all alike are a list of the others instead.

use crate::bytes::{Reader, put_size};
use crate::simd::{SLACK, find_ones, packed_at, select, shift_in, word_at};
use std::ops::{Deref, DerefMut, RangeInclusive};

/// A vector whose spare room is initialised, so that kernels can write past the end.
#[derive(Default, Clone)]
pub struct Buffer<T> {
    room: Vec<T>,
    len: usize,
}

impl<T: Copy + Default> Buffer<T> {
    /// Grows by `count` values of no meaning, and returns them with `SLACK` more.
    #[inline(always)]
    pub fn grow(&mut self, count: usize) -> &mut [T] {
        let (start, end) = (self.len, self.len + count + SLACK);
        if self.room.len() < end {
            self.room.resize(end, T::default());
        }
        self.len += count;
        &mut self.room[start..end]
    }

    #[inline(always)]
    pub fn truncate(&mut self, len: usize) {
        self.len = self.len.min(len);
    }

    /// Takes the length `len`, with values of no meaning.
    #[inline(always)]
    pub fn reset(&mut self, len: usize) -> &mut [T] {
        self.len = 0;
        &mut self.grow(len)[..len]
    }

    #[inline(always)]
    pub fn extend(&mut self, values: &[T]) {
        self.grow(values.len())[..values.len()].copy_from_slice(values);
    }

    #[inline(always)]
    pub fn push(&mut self, value: T) {
        self.grow(1)[0] = value;
    }
}

impl<T> Deref for Buffer<T> {
    type Target = [T];

    #[inline(always)]
    fn deref(&self) -> &[T] {
        &self.room[..self.len]
    }
}

impl<T> DerefMut for Buffer<T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [T] {
        &mut self.room[..self.len]
    }
}

const WIDTH: u8 = 0x1f;
const HAS_HIGH: u8 = 0x20;
const FROM_ONE: u8 = 0x40;
/// Nearly all values are the least. `WIDTH` is the number of bytes, each of which adds 1 to the value that it numbers.
const IS_SPARSE: u8 = 0x80;
/// No run starts with this byte.
pub const NO_HEADER: u8 = 0xff;
/// Rows are a bitmap if that takes at most this many bits for each.
const DENSE: usize = 5;

/// Writes values of any order. Their high parts are the gaps between set bits.
pub fn put_counts(out: &mut Vec<u8>, values: &[u32]) {
    let (least, most, sum) = values
        .iter()
        .fold((1, 1, 0), |(least, most, sum), &value| (value.min(least), value.max(most), sum + u64::from(value)));
    let (count, sum) = (values.len(), sum - u64::from(least) * values.len() as u64);
    let flags = least as u8 * FROM_ONE;
    let full = if sum == 0 { 0 } else { (most - least).ilog2() + 1 };
    let lows = values.iter().map(|&value| value - least);
    let widest = (sum / count.max(1) as u64).max(1).ilog2();
    let high_bits = |width| (width, count + lows.clone().map(|value| (value >> width) as usize).sum::<usize>());
    let (width, high_bits) =
        std::cmp::min_by_key(high_bits(widest), high_bits(widest.max(1) - 1), |own| count * own.0 as usize + own.1);
    let len = |width| (count * width as usize).div_ceil(8);
    let split_len = 1 + len(width) + high_bits.div_ceil(8);
    if count <= 256 && sum < len(full).min(split_len).min(WIDTH.into()) as u64 {
        out.push(flags | IS_SPARSE | sum as u8);
        return out.extend(lows.enumerate().flat_map(|(nth, value)| std::iter::repeat_n(nth as u8, value as usize)));
    }
    if full < 32 && len(full) <= split_len {
        out.push(flags | full as u8);
        return pack(out, full, lows);
    }
    let places = lows.clone().scan(0, |next, value| {
        *next += (value >> width) as usize + 1;
        Some(*next - 1)
    });
    out.push(flags | HAS_HIGH | width as u8);
    put_size(out, high_bits.div_ceil(8));
    put_split(out, width, lows, high_bits, places);
}

/// The width of the low bits, and the number of high bits, of so many rows up to `last` above their base.
#[inline(always)]
fn shape_of_rows(count: usize, last: u32) -> (u32, usize) {
    let last = last.min(i32::MAX as u32) as usize;
    match count {
        1 => ((last | 1).ilog2() + 1, 0),
        _ if last < DENSE * count => (0, last + 1),
        _ => {
            // The logarithm of `last / count`, without the time of a division.
            let width = last.ilog2() - count.ilog2();
            let width = width - u32::from(count << width > last);
            (width, (last >> width) + count)
        }
    }
}

/// Writes rising rows within a range that the reader knows, and so needs no header.
pub fn put_rows(out: &mut Vec<u8>, rows: &[u32], within: RangeInclusive<u32>) {
    let (width, high_bits) = shape_of_rows(rows.len(), within.end() - within.start());
    let offsets = rows.iter().map(|&row| row - within.start());
    let places =
        offsets.clone().enumerate().map(|(nth, offset)| (offset >> width) as usize + nth * width.min(1) as usize);
    put_split(out, width, offsets, high_bits, places);
}

fn put_split(
    out: &mut Vec<u8>,
    width: u32,
    lows: impl Iterator<Item = u32>,
    high_bits: usize,
    places: impl Iterator<Item = usize>,
) {
    pack(out, width, lows);
    let end = out.len() + high_bits.div_ceil(8);
    let (mut word, mut start) = (0u64, 0);
    for place in places {
        while place >= start + 64 {
            out.extend(std::mem::take(&mut word).to_le_bytes());
            start += 64;
        }
        word |= 1 << (place - start);
    }
    out.extend(word.to_le_bytes());
    out.resize(end, 0);
}

fn pack(out: &mut Vec<u8>, width: u32, values: impl Iterator<Item = u32>) {
    if width == 0 {
        return;
    }
    let (mut word, mut bits) = (0u64, 0);
    for value in values {
        word |= u64::from(value & ((1 << width) - 1)) << bits;
        bits += width;
        if bits >= 32 {
            out.extend((word as u32).to_le_bytes());
            (word, bits) = (word >> 32, bits - 32);
        }
    }
    out.extend_from_slice(&word.to_le_bytes()[..bits.div_ceil(8) as usize]);
}

/// A run as it is stored. Its slices reach to the end of the buffer, so that loads seldom meet an edge.
/// Damaged bytes give wrong values or `None`, and nothing worse.
#[derive(Clone, Copy, Default)]
pub struct Run<'a> {
    count: usize,
    header: u8,
    low: &'a [u8],
    high: &'a [u8],
}

impl<'a> Run<'a> {
    #[inline(always)]
    pub fn read(reader: &mut Reader<'a>, count: usize) -> Option<Self> {
        let header = reader.byte()?;
        if header & IS_SPARSE != 0 {
            let low = reader.take((header & WIDTH).into())?;
            return Some(Self { count, header: header & (IS_SPARSE | FROM_ONE), low, high: &[] });
        }
        let high_len = if header & HAS_HIGH == 0 { 0 } else { reader.size()? };
        Self::read_split(reader, count, header, high_len)
    }

    #[inline(always)]
    pub fn read_rows(reader: &mut Reader<'a>, count: usize, within: RangeInclusive<u32>) -> Option<Self> {
        let (width, high_bits) = shape_of_rows(count, within.end().wrapping_sub(*within.start()));
        let run = Self::read_split(reader, count, width as u8, high_bits.div_ceil(8))?;
        Some(if high_bits == 0 { Self { high: &[1, 0, 0, 0, 0, 0, 0, 0], ..run } } else { run })
    }

    #[inline(always)]
    fn read_split(reader: &mut Reader<'a>, count: usize, header: u8, high_len: usize) -> Option<Self> {
        let low = reader.0;
        reader.take(count.checked_mul((header & WIDTH).into())?.div_ceil(8))?;
        let high = reader.0;
        reader.take(high_len)?;
        Some(Self { count, header, low, high })
    }

    #[inline(always)]
    fn width(&self) -> u32 {
        (self.header & WIDTH).into()
    }

    #[inline(always)]
    fn least(&self) -> u32 {
        (self.header & FROM_ONE != 0).into()
    }

    /// The number of a value for each 1 that it has above the least. Empty unless the run is sparse.
    #[inline(always)]
    fn raised(&self) -> impl Iterator<Item = usize> + use<'a> {
        self.low[..if self.header & IS_SPARSE == 0 { 0 } else { self.low.len() }].iter().map(|&nth| nth.into())
    }

    /// Appends what `put_counts` wrote.
    #[inline(always)]
    pub fn counts(&self, out: &mut Buffer<u32>) -> Option<()> {
        let (values, groups) = (out.grow(self.count), self.count.div_ceil(16));
        if self.header & HAS_HIGH == 0 {
            values[..groups * 16].fill(0);
            self.raised().try_for_each(|nth| values.get_mut(nth).map(|value| *value = value.wrapping_add(1)))?;
        } else {
            find_ones(self.high, self.count, &mut values[1..]).then_some(())?;
            values[0] = u32::MAX;
            for group in 0..groups {
                let places: [u32; 17] = *values[group * 16..].first_chunk()?;
                let gaps: [u32; 16] = std::array::from_fn(|at| places[at + 1].wrapping_sub(places[at]).wrapping_sub(1));
                values[group * 16..][..16].copy_from_slice(&gaps);
            }
        }
        self.finish(values, self.least());
        Some(())
    }

    /// Appends what `put_rows` wrote.
    #[inline(always)]
    pub fn rows(&self, base: u32, out: &mut Buffer<u32>) -> Option<()> {
        let values = out.grow(self.count);
        find_ones(self.high, self.count, values).then_some(())?;
        if self.width() > 0 {
            let places = values[..self.count.next_multiple_of(16)].iter_mut();
            places.zip(0u32..).for_each(|(place, nth)| *place = place.wrapping_sub(nth));
        }
        self.finish(values, base);
        Some(())
    }

    #[inline(always)]
    fn finish(&self, values: &mut [u32], base: u32) {
        if self.width() > 0 {
            shift_in(self.low, self.width(), self.count, values);
        }
        values[..self.count.next_multiple_of(16)].iter_mut().for_each(|value| *value = value.wrapping_add(base));
    }

    /// The counts from number `first` on.
    #[inline(always)]
    pub fn counts_from(self, first: usize) -> impl Iterator<Item = u32> {
        let has_high = self.header & HAS_HIGH != 0;
        let mut next = if has_high { self.after_bits(first, 0) } else { 0 };
        (first..self.count).map(move |nth| {
            let start = next;
            while has_high && next / 8 < self.high.len() {
                let zeros = (word_at(self.high, next / 8) >> (next % 8)).trailing_zeros() as usize;
                next += zeros.min(56);
                if zeros < 56 {
                    break;
                }
            }
            let high = (next - start + self.raised().filter(|&own| own == nth).count()) as u32;
            next += 1;
            (high << self.width() | packed_at(self.low, self.width(), nth)).wrapping_add(self.least())
        })
    }

    #[inline(always)]
    pub fn count_at(&self, nth: usize) -> u32 {
        self.counts_from(nth).next().unwrap_or(0)
    }

    /// The sum of the first `len` counts. The usual frequencies need no decoding for it.
    #[inline(always)]
    pub fn sum(&self, len: usize) -> u64 {
        let high = if self.header & HAS_HIGH == 0 { 0 } else { self.after_bits(len, 0).saturating_sub(len) as u64 };
        let low = match self.width() {
            0 => self.raised().filter(|&nth| nth < len).count() as u64,
            1 => ones_below(self.low, len).into(),
            width => (0..len).map(|nth| u64::from(packed_at(self.low, width, nth))).sum(),
        };
        (high << self.width()).wrapping_add(low + len as u64 * u64::from(self.least()))
    }

    /// Which of the rows is `offset` above the base.
    #[inline(always)]
    pub fn find_row(&self, offset: u32) -> Option<usize> {
        let (width, bucket) = (self.width(), (offset >> self.width()) as usize);
        let is_set = |place: usize| self.high.get(place / 8).is_some_and(|byte| byte >> (place % 8) & 1 == 1);
        if width == 0 {
            return is_set(bucket).then(|| ones_below(self.high, bucket) as usize).filter(|&nth| nth < self.count);
        }
        let (mut place, wanted) = (self.after_bits(bucket, !0), offset & ((1 << width) - 1));
        while let nth = place.wrapping_sub(bucket)
            && nth < self.count
            && is_set(place)
        {
            let low = packed_at(self.low, width, nth);
            if low >= wanted {
                return (low == wanted).then_some(nth);
            }
            place += 1;
        }
        None
    }

    /// The place just after the first `count` set bits of the high part, once that is xored with `flip`.
    #[inline(always)]
    fn after_bits(&self, count: usize, flip: u64) -> usize {
        let Some(mut rank) = count.checked_sub(1) else { return 0 };
        let mut at = 0;
        while at < self.high.len() {
            let word = word_at(self.high, at) ^ flip;
            match rank.checked_sub(word.count_ones() as usize) {
                Some(rest) => (rank, at) = (rest, at + 8),
                None => return at * 8 + select(word, rank as u32) as usize + 1,
            }
        }
        at * 8
    }
}

#[inline(always)]
fn ones_below(bytes: &[u8], bit: usize) -> u32 {
    let before: u32 = (0..bit / 64).map(|word| word_at(bytes, word * 8).count_ones()).sum();
    before + (word_at(bytes, bit / 64 * 8) & !(!0 << (bit % 64))).count_ones()
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    fn values() -> impl Strategy<Value = Vec<u32>> {
        let spread = (0..32u32, 0..2u32).prop_flat_map(|(shift, least)| {
            let usual = any::<u32>().prop_map(move |value| (value >> shift >> 1) + least);
            prop::collection::vec(prop_oneof![200 => usual, 1 => any::<u32>()], 1..300)
        });
        let alike = (0..2u32).prop_flat_map(|least| {
            prop::collection::vec(prop_oneof![20 => Just(least), 1 => least..least + 4], 1..300)
        });
        prop_oneof![4 => spread, 1 => alike, 1 => prop::collection::vec(any::<u32>(), 1..3)]
    }

    proptest! {
        #[test]
        fn counts_come_back(values in values()) {
            let (mut bytes, mut decoded) = (Vec::new(), Buffer::default());
            put_counts(&mut bytes, &values);
            let mut reader = Reader(&bytes);
            let run = Run::read(&mut reader, values.len()).unwrap();
            run.counts(&mut decoded).unwrap();
            prop_assert!(reader.0.is_empty());
            prop_assert_eq!(&decoded[..], &values[..]);
            for first in 0..values.len() {
                prop_assert_eq!(run.sum(first + 1), values[..=first].iter().copied().map(u64::from).sum::<u64>());
                prop_assert!(run.counts_from(first).eq(values[first..].iter().copied()));
            }
        }

        #[test]
        fn rows_come_back(mut rows in values(), spare in prop_oneof![Just(0), 0..1000u32]) {
            rows.iter_mut().for_each(|row| *row >>= 2);
            rows.sort_unstable();
            rows.dedup();
            let (base, mut bytes, mut decoded) = (rows[0] / 2, Vec::new(), Buffer::default());
            let within = base..=rows[rows.len() - 1] + spare;
            put_rows(&mut bytes, &rows, within.clone());
            bytes.extend([0b1011_0111; 40]);
            let run = Run::read_rows(&mut Reader(&bytes), rows.len(), within).unwrap();
            run.rows(base, &mut decoded).unwrap();
            prop_assert_eq!(&decoded[..], &rows[..]);
            for row in rows.iter().flat_map(|&row| [row, row.saturating_sub(1).max(base), row.saturating_add(9)]) {
                prop_assert_eq!(run.find_row(row - base), rows.binary_search(&row).ok());
            }
        }
    }
}
