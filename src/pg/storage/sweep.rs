//! VACUUM's part: marking dead rows, and writing the corrections that take them out of the statistics.

use std::rc::Rc;

use super::claim::{Claimed, IfBusy};
use super::meta::{Kind, Meta, Part};
use super::{Store, fault};
use crate::row::Tid;
use crate::segment::{RowSet, Segment};

impl Store {
    /// Shows `is_dead` every row that was in the index when the call began, and removes those that it picks.
    /// Returns how many that were.
    pub fn sweep(self, is_dead: &mut dyn FnMut(Tid) -> bool) -> u64 {
        let sweep = self.update(|meta| {
            meta.seal_log();
            meta.catalog.sweeps += 1;
            meta.catalog.sweeps
        });
        fault::point("sweeping");
        let mut removed = 0;
        // If a flush or a merge gets to a part first, its output is owed in its place.
        while let Some(id) = self.meta().catalog.parts.iter().find(|part| part.swept < sweep).map(Part::id) {
            let Some(claimed) = self.claim_parts([id], IfBusy::Wait).pop() else { continue };
            match claimed.part.kind {
                Kind::Log => self.flush(vec![claimed]),
                Kind::Segment => removed += u64::from(self.mark_dead(&claimed, sweep, is_dead)),
            }
        }
        removed
    }

    fn mark_dead(self, Claimed { part, .. }: &Claimed, sweep: u64, is_dead: &mut dyn FnMut(Tid) -> bool) -> u32 {
        let mut dead = self.dead_rows(part).unwrap_or_else(|| RowSet::empty(part.rows));
        let mut found = 0;
        Segment::open(self.source(&part.data)).with_dead(Rc::new(dead.clone())).for_each_tid(|row, tid| {
            if is_dead(tid) {
                dead.insert(row);
                found += 1;
            }
        });
        let is_emptied = found == part.live_rows();
        let bitmap = dead.as_bytes();
        let written = (found > 0 && !is_emptied).then(|| self.write(bitmap.len() as u64, |sink| sink.write(bitmap)).0);
        self.unlink(|meta| {
            let mut part = meta.take_part(part.id());
            if found > 0 {
                meta.header.vacuum_count += 1;
                part.dead.take().iter().chain(&part.corrections.take()).for_each(|object| meta.retire(object));
                part.dead = written.as_ref().map(|written| meta.adopt(written));
                part.dead_rows += found;
            }
            part.swept = sweep;
            if is_emptied { meta.retire(&part.data) } else { meta.catalog.parts.push(part) }
        });
        found
    }

    /// Statistics are exact without corrections, but slower to find.
    pub(super) fn write_corrections(self) {
        let is_owed = |part: &Part| part.dead.is_some() && part.corrections.is_none();
        for id in self.meta().parts().filter(|part| is_owed(part)).map(Part::id) {
            for Claimed { part, .. } in self.claim_parts([id], IfBusy::Skip).iter().filter(|c| is_owed(&c.part)) {
                let (written, ()) = self.write(0, |sink| self.open_segment(part).write_corrections(sink));
                self.update(|meta: &mut Meta| {
                    let corrected = Part { corrections: Some(meta.adopt(&written)), ..meta.take_part(id) };
                    meta.catalog.parts.push(corrected);
                });
                fault::point("corrected");
            }
        }
    }
}
