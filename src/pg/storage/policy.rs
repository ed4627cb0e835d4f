//! Which segments to merge.
//!
//! A merge must make a segment some times larger than its largest input. That bounds how often a row is rewritten, and
//! keeps the number of segments logarithmic in the size of the index.

use pgrx::pg_sys;

use super::meta::{Kind, Meta, Part};
use crate::row::Schema;
use crate::segment::merge_memory;

/// What an insert may merge: a few tens of milliseconds of work.
const INSERT_BYTES: u64 = 2 << 20;

/// What the merger may, and so how long it can hold up DDL: about a second.
const MERGER_BYTES: u64 = 32 << 20;

/// With more segments than this, inserts make merges that gain less.
const CROWDED: usize = 10;

/// With more than this, VACUUM is not keeping up. What an insert may merge then doubles with every fourth segment.
const OVERCROWDED: usize = 24;

/// Smaller segments count as this large, since they cost a search as much.
const SMALLEST_BYTES: u64 = 16 << 10;

/// Each input takes a lock.
const MOST_INPUTS: usize = 32;

/// VACUUM rewrites a segment once one row in this many is dead.
const DEAD_SHARE: u32 = 5;

/// Below this, a build would spend its time opening tiny runs.
const LEAST_MEMORY: usize = 4 << 20;

/// Above this, a builder would outgrow its 32-bit counts.
const MOST_MEMORY: usize = 8 << 30;

unsafe extern "C" {
    static autovacuum_work_mem: i32;
}

/// The bytes that a build or a merge may use.
pub fn memory_budget() -> usize {
    // SAFETY: reads settings of this backend.
    let kilobytes = unsafe {
        let is_autovacuum = pg_sys::MyBackendType == pg_sys::BackendType::B_AUTOVAC_WORKER;
        if is_autovacuum && autovacuum_work_mem != -1 { autovacuum_work_mem } else { pg_sys::maintenance_work_mem }
    };
    (kilobytes as usize * 1024).clamp(LEAST_MEMORY, MOST_MEMORY)
}

/// Whether so many rows, from so many segments, can be merged into one, leaving some memory for Postgres itself.
pub fn can_merge(schema: &Schema, rows: u64, inputs: usize) -> bool {
    merge_memory(schema, rows, inputs) <= memory_budget() / 8 * 7
}

/// The segments of an index, smallest first.
pub struct Segments<'a> {
    schema: Schema,
    parts: Vec<&'a Part>,
}

fn weight(part: &Part) -> u64 {
    ((part.data.len as f64 * f64::from(part.live_rows()) / f64::from(part.rows)) as u64).max(SMALLEST_BYTES)
}

impl<'a> Segments<'a> {
    pub fn of(meta: &'a Meta, schema: Schema) -> Self {
        let mut parts: Vec<_> = meta.parts().filter(|part| part.kind == Kind::Segment).collect();
        parts.sort_by_key(|part| weight(part));
        Self { schema, parts }
    }

    /// For an insert that has just written `written` bytes in bulk, or none.
    pub fn for_insert(&self, written: u64, has_merger: bool) -> Option<Vec<u64>> {
        let count = self.parts.len();
        if has_merger && count <= (CROWDED + OVERCROWDED) / 2 {
            return None;
        }
        let doublings = count.saturating_sub(OVERCROWDED).div_ceil(4).min(24);
        self.routine(INSERT_BYTES, INSERT_BYTES.max(6 * written).saturating_mul(1 << doublings))
    }

    pub fn for_merger(&self, is_leaving: bool) -> Option<Vec<u64>> {
        if is_leaving { self.choose(MERGER_BYTES, 1.7) } else { self.routine(MERGER_BYTES, MERGER_BYTES) }
    }

    /// Among many segments, it makes larger merges or ones that gain less.
    fn routine(&self, limit: u64, crowded_limit: u64) -> Option<Vec<u64>> {
        let in_crowd = || self.choose(crowded_limit, 4.0).or_else(|| self.choose(limit, 1.7));
        self.choose(limit, 4.0).or_else(|| (self.parts.len() > CROWDED).then(in_crowd)?)
    }

    pub fn for_vacuum(&self) -> Option<Vec<u64>> {
        let is_worn = |part: &Part| part.dead_rows >= part.rows.div_ceil(DEAD_SHARE);
        // One that a few rows keep alive goes first, so that the merge can take its place and not grow the file.
        let is_spent = |part: &Part| part.dead_rows > part.live_rows();
        self.rewrite(is_spent).or_else(|| self.choose(u64::MAX, 1.25)).or_else(|| self.rewrite(is_worn))
    }

    pub fn for_optimize(&self) -> Option<Vec<u64>> {
        self.choose(u64::MAX, 1.0).or_else(|| self.rewrite(|part| part.dead_rows > 0))
    }

    fn rewrite(&self, is_due: impl Fn(&Part) -> bool) -> Option<Vec<u64>> {
        let part = self.parts.iter().find(|part| is_due(part) && can_merge(&self.schema, part.rows.into(), 1))?;
        Some(vec![part.id()])
    }

    /// The largest segments that together weigh at most `limit`, and at least `growth` times the largest of them.
    fn choose(&self, limit: u64, growth: f64) -> Option<Vec<u64>> {
        (0..self.parts.len()).rev().find_map(|largest| {
            let (mut ids, mut total, mut rows) = (Vec::new(), 0, 0);
            for part in self.parts[..=largest].iter().rev().take(MOST_INPUTS) {
                rows += u64::from(part.rows);
                if total + weight(part) > limit || !can_merge(&self.schema, rows, ids.len() + 1) {
                    break;
                }
                total += weight(part);
                ids.push(part.id());
            }
            (ids.len() > 1 && total as f64 >= growth * weight(self.parts[largest]) as f64).then_some(ids)
        })
    }
}
