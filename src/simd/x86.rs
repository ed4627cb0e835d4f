//! The kernels for x86-64. Callers check that the CPU has their instructions.

use bytemuck::cast;
use std::{arch::x86_64::*, array};

#[inline(always)]
pub fn has_avx512() -> bool {
    is_x86_feature_detected!("avx512vbmi2") && is_x86_feature_detected!("avx512vbmi")
}

#[inline]
#[target_feature(enable = "avx512vbmi2,popcnt")]
pub fn find_ones(bytes: &[u8], count: usize, out: &mut [u32]) -> bool {
    let places: __m512i = cast(array::from_fn::<u8, 64, _>(|bit| bit as u8));
    let (mut found, mut at) = (0, 0);
    while found < count && at < bytes.len() {
        let word = super::word_at(bytes, at);
        let quarters: [__m128i; 4] = cast(_mm512_maskz_compress_epi8(word, places));
        let start = _mm512_set1_epi32((at * 8) as i32);
        let wide = quarters.map(|quarter| _mm512_add_epi32(_mm512_cvtepu8_epi32(quarter), start));
        out[found..found + 64].copy_from_slice(&cast::<_, [u32; 64]>(wide));
        found += word.count_ones() as usize;
        at += 8;
    }
    found >= count
}

/// The lanes that a slice has values for.
#[inline(always)]
fn lanes(values: &[u32]) -> __mmask16 {
    ((1u32 << values.len().min(16)) - 1) as __mmask16
}

/// Lanes past the end are all ones.
#[inline]
#[target_feature(enable = "avx512f")]
fn load(values: &[u32]) -> __m512i {
    // SAFETY: only lanes within the slice are read.
    unsafe { _mm512_mask_loadu_epi32(_mm512_set1_epi32(-1), lanes(values), values.as_ptr().cast()) }
}

/// Sixteen binary searches at a time, in a table that stays in registers.
#[inline]
#[target_feature(enable = "avx512f")]
pub fn add_found(keys: &[u32], values: &[u32], factor: u32, wanted: &[u32], sums: &mut [u32]) {
    let mut tables = [[_mm512_setzero_si512(); 8]; 2];
    for (table, values) in tables.iter_mut().zip([keys, values]) {
        for (nth, vector) in table.iter_mut().enumerate() {
            *vector = load(&values[values.len().min(16 * nth)..]);
        }
    }
    let entry = |table: &[__m512i; 8], at: __m512i| {
        let quarter = |nth: usize| _mm512_permutex2var_epi32(table[2 * nth], at, table[2 * nth + 1]);
        let choose =
            |bit, low, high| _mm512_mask_blend_epi32(_mm512_test_epi32_mask(at, _mm512_set1_epi32(bit)), low, high);
        choose(64, choose(32, quarter(0), quarter(1)), choose(32, quarter(2), quarter(3)))
    };
    for (wanted, sums) in wanted.chunks(16).zip(sums.chunks_mut(16)) {
        let (wanted, mut at) = (load(wanted), _mm512_setzero_si512());
        for step in [64, 32, 16, 8, 4, 2, 1] {
            let next = _mm512_or_si512(at, _mm512_set1_epi32(step));
            at = _mm512_mask_mov_epi32(at, _mm512_cmple_epu32_mask(entry(&tables[0], next), wanted), next);
        }
        let found = _mm512_cmpeq_epi32_mask(entry(&tables[0], at), wanted) & lanes(sums);
        let more = _mm512_mullo_epi32(entry(&tables[1], at), _mm512_set1_epi32(factor as i32));
        let total = _mm512_add_epi32(load(sums), more);
        // SAFETY: only lanes within the slice are written.
        unsafe { _mm512_mask_storeu_epi32(sums.as_mut_ptr().cast(), found, total) };
    }
}

/// Does whole vectors only. Returns how many values it did, and how many of them it kept.
#[target_feature(enable = "avx512f,popcnt")]
pub fn keep_at_least(rows: &mut [u32], values: &mut [f32], least: f32) -> (usize, usize) {
    let (mut done, mut kept) = (0, 0);
    while let (Some(&own), Some(&of)) = (rows[done..].first_chunk::<16>(), values[done..].first_chunk::<16>()) {
        let mask = _mm512_cmp_ps_mask::<_CMP_GE_OQ>(cast(of), _mm512_set1_ps(least));
        rows[kept..kept + 16].copy_from_slice(&cast::<_, [u32; 16]>(_mm512_maskz_compress_epi32(mask, cast(own))));
        values[kept..kept + 16].copy_from_slice(&cast::<_, [f32; 16]>(_mm512_maskz_compress_ps(mask, cast(of))));
        (done, kept) = (done + 16, kept + mask.count_ones() as usize);
    }
    (done, kept)
}

/// Returns how many values it did: it stops where a whole vector can no longer be loaded.
#[inline]
#[target_feature(enable = "avx512vbmi")]
pub fn shift_in_avx512(bytes: &[u8], width: u32, count: usize, values: &mut [u32]) -> usize {
    let bits: [u32; 16] = array::from_fn(|lane| lane as u32 * width);
    let shuffle = cast(bits.map(|bit| bit / 8 * 0x0101_0101 + 0x0302_0100));
    let shifts = cast(bits.map(|bit| bit % 8));
    let (mask, up) = (_mm512_set1_epi32((1 << width) - 1), _mm512_set1_epi32(width as i32));
    let mut done = 0;
    for group in values.as_chunks_mut::<16>().0.iter_mut().take(count.div_ceil(16)) {
        let Some(packed) = bytes.get(done / 8 * width as usize..).and_then(<[u8]>::first_chunk::<64>) else {
            break;
        };
        let low = _mm512_and_si512(_mm512_srlv_epi32(_mm512_permutexvar_epi8(shuffle, cast(*packed)), shifts), mask);
        *group = cast(_mm512_or_si512(_mm512_sllv_epi32(cast(*group), up), low));
        done += 16;
    }
    done
}

#[inline]
#[target_feature(enable = "avx2")]
pub fn shift_in_avx2(bytes: &[u8], width: u32, count: usize, values: &mut [u32]) -> usize {
    // Bytes cannot cross between the halves of a vector, so the upper half is loaded from further on.
    let upper = width as usize / 2;
    let bits: [u32; 8] = array::from_fn(|lane| lane as u32 * width - (lane / 4 * upper * 8) as u32);
    let shuffle = cast(bits.map(|bit| bit / 8 * 0x0101_0101 + 0x0302_0100));
    let shifts = cast(bits.map(|bit| bit % 8));
    let (mask, up) = (_mm256_set1_epi32((1 << width) - 1), _mm256_set1_epi32(width as i32));
    let mut done = 0;
    for group in values.as_chunks_mut::<8>().0.iter_mut().take(count.div_ceil(8)) {
        let Some(packed) = bytes.get(done / 8 * width as usize..).and_then(<[u8]>::first_chunk::<32>) else {
            break;
        };
        let halves = [0, upper].map(|start| array::from_fn::<u8, 16, _>(|at| packed[start % 16 + at]));
        let low = _mm256_and_si256(_mm256_srlv_epi32(_mm256_shuffle_epi8(cast(halves), shuffle), shifts), mask);
        *group = cast(_mm256_or_si256(_mm256_sllv_epi32(cast(*group), up), low));
        done += 8;
    }
    done
}
