//! Reading and writing objects: byte streams laid over extents of pages.

use std::ops::Range;
use std::rc::Rc;

use pgrx::pg_sys;

use super::claim::{Claim, IfBusy};
use super::meta::{Meta, Object, Part};
use super::page::{Access, Edit, PAYLOAD_SIZE};
use super::{Store, fault};
use crate::segment::{RowSet, Segment, Sink, Source};

/// A writer reserves at most this many pages at a time. Whoever writes beyond them must first fill them with zeros.
const LARGEST_RESERVATION: u32 = 512;

/// Cuts `len` bytes from `offset` at page ends: the page's ordinal, the offset in it, and the place among the bytes.
pub fn pieces(offset: u64, len: usize) -> impl Iterator<Item = (u32, usize, Range<usize>)> {
    let (mut ordinal, mut within) = ((offset / PAYLOAD_SIZE as u64) as u32, (offset % PAYLOAD_SIZE as u64) as usize);
    let mut done = 0;
    std::iter::from_fn(move || {
        let end = len.min(done + PAYLOAD_SIZE - within);
        let piece = (done < len).then_some((ordinal, within, done..end));
        (ordinal, within, done) = (ordinal + 1, 0, end);
        piece
    })
}

/// Checks for interrupts, and in VACUUM sleeps as its cost limit asks.
pub fn pause() {
    // SAFETY: the callers hold no buffer lock.
    unsafe {
        #[cfg(not(feature = "pg18"))]
        pg_sys::vacuum_delay_point();
        #[cfg(feature = "pg18")]
        pg_sys::vacuum_delay_point(false);
    }
}

/// A finished object.
struct Reader {
    store: Store,
    object: Object,
}

impl Source for Reader {
    fn len(&self) -> u64 {
        self.object.len
    }

    fn read(&self, offset: u64, into: &mut [u8]) {
        if offset.saturating_add(into.len() as u64) > self.object.len {
            self.damaged("a reference past its end");
        }
        for (ordinal, within, place) in pieces(offset, into.len()) {
            self.store.copy_from_page(self.object.block(ordinal), self.object.tag(ordinal), within, &mut into[place]);
        }
        // SAFETY: reads a flag of this backend.
        if unsafe { pg_sys::VacuumCostActive } {
            pause();
        }
    }

    fn damaged(&self, what: &str) -> ! {
        let block = self.object.extents.first().map_or(0, |extent| extent.start);
        self.store.damaged(format!("The segment that starts at block {block} is unsound: {what}."))
    }
}

impl Store {
    pub(super) fn source(self, object: &Object) -> Rc<dyn Source> {
        Rc::new(Reader { store: self, object: object.clone() })
    }

    /// Reads from `offset` to the end, with page locks, as a log needs that may still be growing.
    pub(super) fn read_locked(self, object: &Object, offset: u64) -> Vec<u8> {
        let mut bytes = vec![0; (object.len - offset) as usize];
        for (ordinal, within, place) in pieces(offset, bytes.len()) {
            let page = self.lock_page(object.block(ordinal), Access::Read);
            let piece = page.payload(object.tag(ordinal)).get(within..within + place.len());
            bytes[place].copy_from_slice(piece.unwrap_or_else(|| page.damaged("is too short")));
        }
        bytes
    }

    pub(super) fn dead_rows(self, part: &Part) -> Option<RowSet> {
        let dead = RowSet::from_bytes(part.rows, &self.read_locked(part.dead.as_ref()?, 0));
        Some(dead.unwrap_or_else(|| self.damaged("A list of dead rows does not fit its segment.")))
    }

    /// A segment with its dead rows, for work that reads it once.
    pub(super) fn open_segment(self, part: &Part) -> Segment {
        let segment = Segment::open(self.source(&part.data));
        match self.dead_rows(part) {
            Some(dead) => segment.with_dead(Rc::new(dead)),
            None => segment,
        }
    }

    pub(super) fn write_page(self, object: &Object, ordinal: u32, payload: &[u8]) {
        self.write_pages(&[(&self.blank_page(object.block(ordinal)), Edit::Create(object.tag(ordinal), payload))]);
    }

    /// Stores what `produce` writes, which is thought to be about `expected` bytes. No search sees it until it is linked.
    pub fn write<T>(self, expected: u64, produce: impl FnOnce(&mut dyn Sink) -> T) -> (Written, T) {
        let mut writer = Writer::new(self, expected);
        let result = produce(&mut writer);
        (writer.finish(), result)
    }
}

struct Writer {
    store: Store,
    /// `len` counts the bytes that have reached pages.
    object: Object,
    claim: Claim,
    expected_pages: u32,
    page: Vec<u8>,
}

impl Writer {
    fn new(store: Store, expected: u64) -> Self {
        let expected_pages = u32::try_from(expected / PAYLOAD_SIZE as u64 + 1).unwrap_or(u32::MAX);
        let (object, claim) = store.update(|meta| {
            let extents = vec![meta.allocate(store, expected_pages.min(LARGEST_RESERVATION))];
            // A writer that failed before its id was recorded may hold that claim for a moment yet.
            let mut ids = std::iter::repeat_with(|| meta.new_id());
            let (id, claim) = ids.find_map(|id| Some((id, store.claim(id, IfBusy::Skip)?))).expect("ids never end");
            meta.catalog.reserved.push(Object { id, len: 0, extents: extents.clone() });
            (Object { id, len: 0, extents }, claim)
        });
        fault::point("reserved");
        Self { store, object, claim, expected_pages, page: Vec::with_capacity(PAYLOAD_SIZE) }
    }

    fn reserve_more(&mut self) {
        let written = self.object.capacity();
        let wanted = self.expected_pages.saturating_sub(written).max(written.div_ceil(2)).min(LARGEST_RESERVATION);
        self.store.update(|meta| {
            let extent = meta.allocate(self.store, wanted);
            match self.object.extents.last_mut() {
                Some(last) if last.end == extent.start => last.end = extent.end,
                _ => self.object.extents.push(extent),
            }
            meta.catalog.reserved.retain(|object| object.id != self.object.id);
            meta.catalog.reserved.push(self.object.clone());
        });
    }

    fn write_page(&mut self) {
        pause();
        let ordinal = (self.object.len / PAYLOAD_SIZE as u64) as u32;
        if ordinal == self.object.capacity() {
            self.reserve_more();
        }
        self.store.write_page(&self.object, ordinal, &self.page);
        self.object.len += self.page.len() as u64;
        self.page.clear();
        if ordinal == 0 {
            fault::point("writing");
        }
    }

    fn finish(mut self) -> Written {
        if !self.page.is_empty() {
            self.write_page();
        }
        let mut pages = self.object.len.div_ceil(PAYLOAD_SIZE as u64) as u32;
        self.object.extents.retain_mut(|extent| {
            extent.end = extent.start + extent.len().min(pages);
            pages -= extent.len();
            extent.len() > 0
        });
        fault::point("written");
        Written { object: self.object, _claim: self.claim }
    }
}

impl Sink for Writer {
    fn write(&mut self, mut bytes: &[u8]) {
        while !bytes.is_empty() {
            let (now, later) = bytes.split_at(bytes.len().min(PAYLOAD_SIZE - self.page.len()));
            self.page.extend_from_slice(now);
            if self.page.len() == PAYLOAD_SIZE {
                self.write_page();
            }
            bytes = later;
        }
    }
}

/// An object in pages that are still only reserved.
pub struct Written {
    object: Object,
    _claim: Claim,
}

impl Written {
    pub fn bytes(&self) -> u64 {
        self.object.len
    }
}

impl Meta {
    /// Ends a reservation. The caller links the object in the same change.
    pub fn adopt(&mut self, written: &Written) -> Object {
        self.catalog.reserved.retain(|object| object.id != written.object.id);
        written.object.clone()
    }
}
