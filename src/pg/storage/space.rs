//! Giving out blocks and taking them back.
//!
//! There is no free list to lose: a block is free when the metapage does not mention it.

use pgrx::pg_sys::{self, BlockNumber};

use super::claim::IfBusy;
use super::meta::{Extent, Kind, Meta, Object, Retired};
use super::page::PAGE_SIZE;
use super::{Store, fault, horizon};

/// A large object passes over holes smaller than this, so that its extents stay few.
const SMALLEST_USEFUL_HOLE: u32 = 32;

/// With more retired extents than this, neighbours are joined.
const MOST_RETIRED: usize = 64;

/// What an index holds, and what its file is used for.
#[derive(Default)]
pub struct Usage {
    pub rows: u64,
    pub dead_rows: u64,
    pub pending_rows: u64,
    pub segments: u64,
    pub bytes: u64,
    pub live_bytes: u64,
    pub reserved_bytes: u64,
}

impl Meta {
    /// The metapage and what it links to.
    pub fn live_extents(&self) -> impl Iterator<Item = Extent> {
        let objects = self.parts().flat_map(|part| part.objects()).chain(&self.header.overflow);
        objects.flat_map(|object| object.extents.iter().copied()).chain([Extent { start: 0, end: 1 }])
    }

    pub fn reserved_extents(&self) -> impl Iterator<Item = Extent> {
        self.catalog.reserved.iter().flat_map(|object| object.extents.iter().copied())
    }

    /// The first free blocks: `wanted` of them, or at least `least`. Also says whether they lie past all others.
    fn first_hole(&self, least: u32, wanted: u32) -> (Extent, bool) {
        let retired = self.catalog.retired.iter().map(|retired| retired.extent);
        let mut taken: Vec<Extent> = self.live_extents().chain(self.reserved_extents()).chain(retired).collect();
        taken.sort_unstable();
        let mut start: BlockNumber = 0;
        for extent in taken {
            if extent.start.saturating_sub(start) >= least {
                return (Extent { start, end: extent.start.min(start + wanted) }, false);
            }
            start = start.max(extent.end);
        }
        let end = start.checked_add(wanted).filter(|&end| end < pg_sys::InvalidBlockNumber);
        (Extent { start, end: end.expect("an index has reached the largest size of a relation") }, true)
    }

    pub fn free_extent(&self, pages: u32) -> Extent {
        self.first_hole(pages, pages).0
    }

    /// Finds free blocks, up to `wanted`, which the caller must enter in the metapage.
    pub fn allocate(&mut self, store: Store, wanted: u32) -> Extent {
        self.reclaim_abandoned(store);
        let least = wanted.min(SMALLEST_USEFUL_HOLE);
        let (extent, is_at_end) = self.first_hole(least, wanted);
        // A release may hold up a standby, so it waits until it is worth that.
        if is_at_end && self.release_retired(store, extent.start / 32) {
            self.first_hole(least, wanted).0
        } else {
            extent
        }
    }

    /// Frees what was reserved by writers that have failed. No search has ever seen it.
    pub fn reclaim_abandoned(&mut self, store: Store) {
        if !fault::is_on("keep_reservations") {
            self.catalog.reserved.retain(|object| store.claim(object.id, IfBusy::Skip).is_none());
        }
    }

    /// Frees the retired blocks that no search can be reading, if there are more than `threshold`.
    fn release_retired(&mut self, store: Store, threshold: u32) -> bool {
        let retired = &mut self.catalog.retired;
        if retired.is_empty() {
            return false;
        }
        let horizon = if fault::is_on("reuse_at_once") { u64::MAX } else { horizon::newest_unneeded_stamp(store) };
        let is_unneeded = |retired: &Retired| retired.stamp.is_some_and(|stamp| stamp <= horizon);
        let unneeded = || retired.iter().filter(|retired| is_unneeded(retired));
        if unneeded().map(|retired| u64::from(retired.extent.len())).sum::<u64>() <= threshold.into() {
            return false;
        }
        if !fault::is_on("ignore_standbys") {
            horizon::warn_standbys(store, unneeded().filter_map(|retired| retired.stamp).max().unwrap_or_default());
        }
        retired.retain(|retired| !is_unneeded(retired));
        true
    }

    /// Keeps an unlinked object's blocks from reuse until searches are done with them.
    pub fn retire(&mut self, object: &Object) {
        self.catalog.retired.extend(object.extents.iter().map(|&extent| Retired { extent, stamp: None }));
    }

    /// Stamps what earlier changes retired. A stamp taken before the unlinking was logged could be too old for a standby.
    pub fn stamp_retired(&mut self) {
        let retired = &mut self.catalog.retired;
        if retired.iter().all(|retired| retired.stamp.is_some()) {
            return;
        }
        let stamp = horizon::next_transaction();
        for retired in retired.iter_mut() {
            retired.stamp.get_or_insert(stamp);
        }
        retired.sort_unstable_by_key(|retired| retired.extent);
        // A joined extent may cover blocks in use, which does no harm: it only ever holds blocks back.
        let join = |[a, b]: [Retired; 2]| Retired {
            extent: Extent { start: a.extent.start, end: a.extent.end.max(b.extent.end) },
            stamp: a.stamp.max(b.stamp),
        };
        while retired.len() > MOST_RETIRED {
            let pairs = retired.array_windows().map(|&pair| join(pair)).enumerate();
            let (first, joined) = pairs.min_by_key(|(_, joined)| joined.extent.len()).expect("there are several");
            retired.splice(first..first + 2, [joined]);
        }
    }
}

impl Store {
    /// Makes a change that retires objects, then stamps them.
    pub(super) fn unlink(self, change: impl FnOnce(&mut Meta)) {
        self.update(change);
        fault::point("unlinked");
        self.update(|_| ());
    }

    pub fn usage(self) -> Usage {
        let mut usage = Usage::default();
        self.add_usage(&mut usage);
        usage
    }

    pub fn add_usage(self, usage: &mut Usage) {
        let (meta, blocks) = (self.meta(), self.blocks());
        // The end of a log or a reservation may not have been written yet.
        let bytes = |extent: Extent| u64::from(extent.end.min(blocks).saturating_sub(extent.start)) * PAGE_SIZE as u64;
        usage.bytes += bytes(Extent { start: 0, end: blocks });
        usage.live_bytes += meta.live_extents().map(bytes).sum::<u64>();
        usage.reserved_bytes +=
            meta.reserved_extents().map(|extent| u64::from(extent.len()) * PAGE_SIZE as u64).sum::<u64>();
        for part in meta.parts() {
            usage.rows += u64::from(part.live_rows());
            usage.dead_rows += u64::from(part.dead_rows);
            match part.kind {
                Kind::Log => usage.pending_rows += u64::from(part.rows),
                Kind::Segment => usage.segments += 1,
            }
        }
    }
}
