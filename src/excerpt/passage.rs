//! Chooses the words of a snippet.

use std::ops::Range;

use super::Hit;

/// Of `count` words, the first run of `length` that has the most different query words, and then the most hits.
/// The hits are in its middle.
pub(super) fn best(hits: &[Hit], count: usize, length: usize) -> Range<usize> {
    let units = hits.iter().map(|hit| hit.unit + 1).max().unwrap_or(0);
    let mut times = smallvec::SmallVec::from_buf([0u32; 16]);
    times.resize(units.max(times.len()), 0);
    let (mut different, mut end) = (0, 0);
    let (mut best_merit, mut best_hits) = ((0, 0), 0..0);
    for (start, first) in hits.iter().enumerate() {
        while let Some(next) = hits.get(end).filter(|next| next.words.start < first.words.start + length) {
            different += usize::from(times[next.unit] == 0);
            times[next.unit] += 1;
            end += 1;
        }
        if (different, end - start) > best_merit {
            (best_merit, best_hits) = ((different, end - start), start..end);
        }
        if end == hits.len() {
            break;
        }
        times[first.unit] -= 1;
        different -= usize::from(times[first.unit] == 0);
    }
    let hits = &hits[best_hits];
    let first = hits.first().map_or(0, |hit| hit.words.start);
    let covered = hits.iter().map(|hit| hit.words.end - first).max().unwrap_or(0);
    let start = first.saturating_sub(length.saturating_sub(covered) / 2).min(count - length);
    start..start + length
}
