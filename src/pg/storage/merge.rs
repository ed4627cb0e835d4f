//! Making segments: from logs, from rows gathered in memory, and from other segments.
//!
//! Each goes the same way. Claim the inputs, write the output to reserved pages, and swap them in one change.

use super::claim::{Claimed, IfBusy};
use super::meta::{Kind, Meta, Part};
use super::policy::Segments;
use super::stream::Written;
use super::{Store, fault};
use crate::segment::{self, Builder, Segment};

/// One flush takes on this many logs. An insert leaves fewer to the merger.
const MOST_LOGS: usize = 8;

impl Store {
    /// Links a segment of rows that no sweep can have found dead: those of a build, or of a running transaction.
    pub fn add_segment(self, written: Written, rows: u32) {
        self.update(|meta| {
            let part = Part::new(Kind::Segment, meta.adopt(&written), rows, meta.catalog.sweeps);
            meta.catalog.parts.push(part);
        });
        fault::point("linked");
    }

    /// Adds an inserter's rows as a segment of their own, and returns its size.
    pub fn insert_segment(self, builder: Builder) -> u64 {
        let (written, rows) = self.write(builder.memory() as u64 / 8, |sink| builder.finish(sink));
        let bytes = written.bytes();
        self.add_segment(written, rows);
        bytes
    }

    /// An insert's share of the housekeeping, after it has filled a log or else written so many bytes in bulk.
    pub fn keep_up(self, written: u64, has_merger: bool) {
        self.flush_sealed_logs(if has_merger { MOST_LOGS } else { 1 });
        self.merge_once(IfBusy::Skip, |segments| segments.for_insert(written, has_merger));
    }

    /// One step of the merger's work. Returns whether there was any.
    pub fn catch_up(self, is_leaving: bool) -> bool {
        self.flush_sealed_logs(1) | self.merge_once(IfBusy::Skip, |segments| segments.for_merger(is_leaving))
    }

    /// Returns whether it did, which it does not if there are fewer than `least`.
    fn flush_sealed_logs(self, least: usize) -> bool {
        let sealed: Vec<u64> =
            self.meta().catalog.parts.iter().filter(|part| part.kind == Kind::Log).map(Part::id).collect();
        let wanted = if sealed.len() < least { 0 } else { MOST_LOGS };
        // The newest, since a slow flush may have the oldest.
        let logs = self.claim_parts(sealed.into_iter().rev().take(wanted), IfBusy::Skip);
        let is_any = !logs.is_empty();
        self.flush(logs);
        is_any
    }

    pub(super) fn flush(self, logs: Vec<Claimed>) {
        let settings = self.settings();
        self.replace(&logs, |sink| {
            let mut builder = Builder::new(settings.analyzer, settings.schema);
            for row in logs.iter().flat_map(|log| self.read_log(&log.part.data, 0)) {
                builder.add_row(&row);
            }
            builder.finish(sink)
        });
    }

    fn merge(self, inputs: Vec<Claimed>) {
        self.replace(&inputs, |sink| {
            let segments: Vec<Segment> = inputs.iter().map(|input| self.open_segment(&input.part)).collect();
            let rows = segment::merge(&segments, sink);
            fault::point("merged");
            rows
        });
    }

    /// Swaps parts for the segment that `produce` makes of their live rows, if they have any.
    pub(super) fn replace(self, inputs: &[Claimed], produce: impl FnOnce(&mut dyn segment::Sink) -> u32) {
        let parts = || inputs.iter().map(|input| &input.part);
        // The output is owed to every sweep that one of the inputs was.
        let Some(swept) = parts().map(|part| part.swept).min() else { return };
        let unlink_inputs = |meta: &mut Meta| {
            for part in parts() {
                meta.catalog.parts.retain(|other| other.id() != part.id());
                part.objects().for_each(|object| meta.retire(object));
            }
        };
        let expected = parts().map(|part| part.data.len).sum();
        let output = parts().any(|part| part.live_rows() > 0).then(|| self.write(expected, produce));
        if fault::is_on("unlink_first") {
            self.unlink(unlink_inputs);
        }
        self.unlink(|meta| {
            unlink_inputs(meta);
            if let Some((written, rows)) = &output {
                let part = Part::new(Kind::Segment, meta.adopt(written), *rows, swept);
                meta.catalog.parts.push(part);
            }
        });
    }

    /// Makes the merge that `choose` picks, and returns whether there was one.
    fn merge_once(self, if_busy: IfBusy, choose: impl Fn(Segments<'_>) -> Option<Vec<u64>>) -> bool {
        let mut meta = self.meta();
        let schema = self.settings_in(&meta.header).schema;
        while let Some(ids) = choose(Segments::of(&meta, schema)) {
            let inputs = self.claim_parts(ids.iter().copied(), if_busy);
            if inputs.len() == ids.len() {
                self.merge(inputs);
                return true;
            }
            if if_busy == IfBusy::Wait {
                meta = self.meta();
            } else {
                // Choose again, among the segments that nobody else is working on.
                let is_ours = |id| inputs.iter().any(|input| input.part.id() == id);
                meta.catalog.parts.retain(|part| !ids.contains(&part.id()) || is_ours(part.id()));
            }
        }
        false
    }

    /// Flushes the log, then makes the merges that `choose` asks for.
    fn compact(self, if_busy: IfBusy, choose: impl Fn(Segments<'_>) -> Option<Vec<u64>>) {
        let parts = self.update(|meta| {
            meta.reclaim_abandoned(self);
            meta.seal_log();
            meta.catalog.parts.clone()
        });
        for log in parts.iter().filter(|part| part.kind == Kind::Log) {
            self.flush(self.claim_parts([log.id()], if_busy));
        }
        // The bound is for when inserts never stop adding segments.
        for _ in 0..parts.len() {
            if !self.merge_once(if_busy, &choose) {
                break;
            }
        }
        self.write_corrections();
    }

    /// The housekeeping that is too slow for an insert.
    pub fn tidy(self) {
        self.compact(IfBusy::Skip, |segments| segments.for_vacuum());
    }

    /// Merges into as few segments as memory allows, with no dead rows.
    pub fn optimize(self) {
        self.compact(IfBusy::Wait, |segments| segments.for_optimize());
    }
}
