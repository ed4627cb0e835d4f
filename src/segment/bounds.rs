//! What bounds the scores of a block, for any k1, b, weights and average length.
//!
//! A field adds `tf / (flat + per_word * length)` to x. The inverse of that is linear in `length / tf` and
//! `1 / tf`, so any mix of the least `length / tf`, the least `1 / tf` and the least `(pivot + length) / tf` that has
//! the right coefficients is below it. The pivot makes the third exact at the default b, and the bound close nearby.

use crate::score::Slope;
use crate::simd::vectorized;

/// The three minima, each as the upper half of an `f32`, which rounds down.
pub type Minima = [u16; 3];

/// Makes a field that a block lacks add next to nothing.
const ABSENT: f32 = 1e28;

pub fn pivot(words: u64, rows: u64) -> f32 {
    (words as f32 / rows.max(1) as f32).max(1.0) / 3.0
}

vectorized! {
    /// `lengths` may be too small, never too large.
    pub fn minima(tfs: &[u32], lengths: &[u32], pivot: f32) -> Minima {
        // Positive floats order as their bits do, and integer minima vectorise.
        let mut least = [ABSENT.to_bits(); 3];
        for (&tf, &length) in tfs.iter().zip(lengths) {
            let length = length.max(1) as f32;
            let own = [length, pivot + length, 1.0].map(|above| (above / tf as f32).to_bits());
            least = std::array::from_fn(|at| least[at].min(own[at]));
        }
        least.map(|bits| (bits >> 16) as u16)
    }

    /// Adds to each block's x the most that this field can add.
    pub fn add_most(slope: Slope, pivot: f32, minima: [&[[u8; 2]]; 3], xs: &mut [f32]) {
        let pivoted = slope.per_word.min(slope.flat / pivot);
        let (by_length, by_tf) = (slope.per_word - pivoted, (slope.flat - pivoted * pivot).max(0.0));
        for (((x, &length), &mixed), &tf) in xs.iter_mut().zip(minima[0]).zip(minima[1]).zip(minima[2]) {
            *x += 1.0 / (by_length * widen(length) + pivoted * widen(mixed) + by_tf * widen(tf));
        }
    }
}

#[inline(always)]
fn widen(half: [u8; 2]) -> f32 {
    f32::from_bits(u32::from(u16::from_le_bytes(half)) << 16)
}
