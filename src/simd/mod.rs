//! Kernels on vector instructions, chosen when the program runs. Each has a portable twin with the same result.
#![allow(unsafe_code)]

/// Compiles a function once for each level of x86-64, so that its loops are vectorised for the CPU at hand.
macro_rules! vectorized {
    ($($function:item)*) => {$(
        #[allow(unsafe_code, clippy::undocumented_unsafe_blocks)]
        #[multiversion::multiversion(targets(
            "x86_64+avx512f+avx512bw+avx512vl+avx512dq+avx512vbmi+avx512vbmi2+avx512vpopcntdq+bmi1+bmi2+lzcnt+popcnt",
            "x86_64+avx2+bmi1+bmi2+lzcnt+popcnt"
        ))]
        $function
    )*};
}
pub(crate) use vectorized;

/// Kernels may write this many values past those that they were asked for.
pub const SLACK: usize = 80;

/// The 64 bits from byte `at`; zeros past the end.
#[inline(always)]
pub fn word_at(bytes: &[u8], at: usize) -> u64 {
    #[cold]
    fn tail(bytes: &[u8], at: usize) -> u64 {
        bytes.iter().skip(at).rev().fold(0, |word, &byte| word << 8 | u64::from(byte))
    }
    match bytes.get(at..).and_then(<[u8]>::first_chunk) {
        Some(chunk) => u64::from_le_bytes(*chunk),
        None => tail(bytes, at),
    }
}

/// Value `index` of those packed `width` (at most 32) bits each.
#[inline(always)]
pub fn packed_at(bytes: &[u8], width: u32, index: usize) -> u32 {
    let bit = index * width as usize;
    (word_at(bytes, bit / 8) >> (bit % 8) & ((1 << width) - 1)) as u32
}

/// Where the set bit that has `rank` set bits below it stands.
#[inline(always)]
pub fn select(word: u64, rank: u32) -> u32 {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("bmi2") {
        // SAFETY: the CPU has the instruction.
        return unsafe { std::arch::x86_64::_pdep_u64(1 << rank, word) }.trailing_zeros();
    }
    select_portable(word, rank)
}

fn select_portable(word: u64, rank: u32) -> u32 {
    (0..rank).fold(word, |word, _| word & word.wrapping_sub(1)).trailing_zeros()
}

/// Starts bringing a value into the cache.
#[inline(always)]
pub fn prefetch<T>(value: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 has the instruction, which changes nothing and cannot fault.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(value.cast());
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = value;
}

/// Bit `n` of the result is flag `n`.
#[inline(always)]
pub fn mask_of(flags: [bool; 64]) -> u64 {
    let quarters: [wide::i8x16; 4] = bytemuck::cast(flags.map(|flag| -i8::from(flag)));
    quarters.iter().rev().fold(0, |mask, quarter| mask << 16 | u64::from(quarter.to_bitmask()))
}

/// As `str::from_utf8`, but several times faster on short ASCII.
#[inline(always)]
pub fn text_of(bytes: &[u8]) -> Option<&str> {
    // SAFETY: ASCII is UTF-8.
    if bytes.is_ascii() { Some(unsafe { str::from_utf8_unchecked(bytes) }) } else { str::from_utf8(bytes).ok() }
}

/// Writes where the first `count` set bits stand. False if there are fewer. `out` needs `SLACK`.
#[inline(always)]
pub fn find_ones(bytes: &[u8], count: usize, out: &mut [u32]) -> bool {
    #[cfg(target_arch = "x86_64")]
    if x86::has_avx512() {
        // SAFETY: the CPU has the instructions.
        return unsafe { x86::find_ones(bytes, count, out) };
    }
    find_ones_portable(bytes, count, out)
}

#[inline(always)]
fn find_ones_portable(bytes: &[u8], count: usize, out: &mut [u32]) -> bool {
    static ONES: [[u8; 8]; 256] = {
        let mut table = [[0; 8]; 256];
        let mut at = 0;
        while at < 256 * 8 {
            let (byte, bit) = (at / 8, at % 8);
            if byte >> bit & 1 == 1 {
                table[byte][(byte & ((1 << bit) - 1)).count_ones() as usize] = bit as u8;
            }
            at += 1;
        }
        table
    };
    let mut found = 0;
    for (at, &byte) in bytes.iter().enumerate() {
        if found >= count {
            break;
        }
        let places = ONES[usize::from(byte)].map(|bit| u32::from(bit).wrapping_add((at * 8) as u32));
        out[found..found + 8].copy_from_slice(&places);
        found += byte.count_ones() as usize;
    }
    found >= count
}

/// Shifts each of the first `count` values left by `width` (under 32) and fills in its packed low bits.
#[inline(always)]
pub fn shift_in(bytes: &[u8], width: u32, count: usize, values: &mut [u32]) {
    #[cfg(target_arch = "x86_64")]
    let done = match width {
        // SAFETY: the CPU has the instructions.
        ..=25 if x86::has_avx512() => unsafe { x86::shift_in_avx512(bytes, width, count, values) },
        // SAFETY: the CPU has the instructions.
        ..=25 if is_x86_feature_detected!("avx2") => unsafe { x86::shift_in_avx2(bytes, width, count, values) },
        _ => 0,
    };
    #[cfg(not(target_arch = "x86_64"))]
    let done = 0;
    shift_in_portable(bytes, width, done, &mut values[..count]);
}

#[inline(always)]
fn shift_in_portable(bytes: &[u8], width: u32, from: usize, values: &mut [u32]) {
    for (index, value) in values.iter_mut().enumerate().skip(from) {
        *value = *value << width | packed_at(bytes, width, index);
    }
}

/// Moves the rows whose value is at least `least` to the front, in order and with their values. Returns how many.
pub fn keep_at_least(rows: &mut [u32], values: &mut [f32], least: f32) -> usize {
    #[cfg(target_arch = "x86_64")]
    if x86::has_avx512() {
        // SAFETY: the CPU has the instructions.
        let (done, kept) = unsafe { x86::keep_at_least(rows, values, least) };
        return keep_at_least_portable(rows, values, least, done, kept);
    }
    keep_at_least_portable(rows, values, least, 0, 0)
}

fn keep_at_least_portable(rows: &mut [u32], values: &mut [f32], least: f32, from: usize, mut kept: usize) -> usize {
    for at in from..rows.len() {
        (rows[kept], values[kept]) = (rows[at], values[at]);
        kept += usize::from(values[kept] >= least);
    }
    kept
}

/// For each of `wanted` that is among `keys`, which rise and are at most 128, adds its value times `factor` to its sum.
#[inline(always)]
pub fn add_found(keys: &[u32], values: &[u32], factor: u32, wanted: &[u32], sums: &mut [u32]) {
    #[cfg(target_arch = "x86_64")]
    if x86::has_avx512() {
        // SAFETY: the CPU has the instructions.
        return unsafe { x86::add_found(keys, values, factor, wanted, sums) };
    }
    add_found_portable(keys, values, factor, wanted, sums);
}

#[inline(always)]
fn add_found_portable(keys: &[u32], values: &[u32], factor: u32, wanted: &[u32], sums: &mut [u32]) {
    for (key, sum) in wanted.iter().zip(sums) {
        let nth = keys.partition_point(|own| own < key).min(keys.len() - 1);
        *sum = sum.wrapping_add(values[nth].wrapping_mul(factor * u32::from(keys[nth] == *key)));
    }
}

#[cfg(target_arch = "x86_64")]
mod x86;

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    proptest! {
        #[test]
        fn every_level_finds_the_same_bits(bytes in prop::collection::vec(any::<u8>(), 0..200), count in 0..900usize) {
            let ones: Vec<u32> = (0..bytes.len() as u32 * 8).filter(|bit| bytes[*bit as usize / 8] >> (bit % 8) & 1 == 1).collect();
            for find in [find_ones, find_ones_portable] {
                let mut out = vec![0; count + SLACK];
                let found = find(&bytes, count, &mut out);
                prop_assert_eq!(found.then(|| &out[..count]), ones.get(..count));
            }
            for (rank, &place) in ones.iter().take_while(|&&place| place < 64).enumerate() {
                let word = word_at(&bytes, 0);
                prop_assert_eq!([select, select_portable].map(|select| select(word, rank as u32)), [place; 2]);
            }
        }

        #[test]
        fn every_level_keeps_the_same_rows(values in prop::collection::vec(0.0..2.0f32, 0..100), least in 0.0..2.0f32) {
            let wanted: Vec<_> = (0..).zip(values.clone()).filter(|&(_, value)| value >= least).collect();
            for keep in [keep_at_least, |rows: &mut _, values: &mut _, least| keep_at_least_portable(rows, values, least, 0, 0)] {
                let (mut rows, mut values): (Vec<u32>, Vec<f32>) = (0..).zip(values.clone()).unzip();
                let kept = keep(&mut rows, &mut values, least);
                prop_assert_eq!(&rows.into_iter().zip(values).take(kept).collect::<Vec<_>>(), &wanted);
            }
        }

        #[test]
        fn every_level_adds_the_same_values(
            table in prop::collection::btree_map(0..300u32, 0..9u32, 1..=128),
            wanted in prop::collection::vec(0..310u32, 0..70),
        ) {
            let (keys, values): (Vec<u32>, Vec<u32>) = table.iter().unzip();
            for add in [add_found, add_found_portable] {
                let mut sums = vec![1; wanted.len()];
                add(&keys, &values, 2, &wanted, &mut sums);
                prop_assert!(wanted.iter().map(|key| 1 + 2 * table.get(key).unwrap_or(&0)).eq(sums));
            }
        }

        #[test]
        fn every_level_unpacks_the_same_values(bytes in prop::collection::vec(any::<u8>(), 0..600), width in 0..32u32) {
            let start: Vec<u32> = (0..128).collect();
            let (mut portable, mut chosen) = (start.clone(), start.clone());
            shift_in_portable(&bytes, width, 0, &mut portable);
            shift_in(&bytes, width, 128, &mut chosen);
            prop_assert_eq!(&chosen, &portable);
            #[cfg(target_arch = "x86_64")]
            if width <= 25 && is_x86_feature_detected!("avx2") {
                let mut narrow = start;
                // SAFETY: the CPU has the instructions.
                let done = unsafe { x86::shift_in_avx2(&bytes, width, 128, &mut narrow) };
                prop_assert_eq!(&narrow[..done], &portable[..done]);
            }
        }
    }
}
