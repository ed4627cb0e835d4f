//! Checking an index against itself.

use super::Store;
use super::meta::{Extent, Kind, Meta, Object, Part};
use super::page::{Access, PAYLOAD_SIZE};
use super::stream::pause;
use crate::segment::{Sink, Source};

impl Store {
    /// Reads every page in use. Like a search, it needs an MVCC snapshot and blocks nobody.
    pub fn verify(self) {
        let meta = self.meta();
        self.verify_extents(&meta);
        for part in meta.parts() {
            part.objects().for_each(|object| self.verify_pages(object));
            let (rows, live_rows) = match part.kind {
                Kind::Segment => self.verify_segment(part),
                Kind::Log => {
                    let rows = self.read_log(&part.data, 0).len() as u64;
                    (rows, rows)
                }
            };
            if (rows, live_rows) != (part.rows.into(), part.live_rows().into()) {
                let (listed, listed_live) = (part.rows, part.live_rows());
                self.damaged(format!(
                    "A part with {live_rows} live rows of {rows} is listed with {listed_live} of {listed}."
                ));
            }
        }
    }

    fn verify_extents(self, meta: &Meta) {
        let mut extents: Vec<Extent> = meta.live_extents().chain(meta.reserved_extents()).collect();
        extents.sort_unstable();
        if let Some([_, second]) = extents.array_windows().find(|[first, second]| second.start < first.end) {
            self.damaged(format!("Block {} has been given out twice.", second.start));
        }
    }

    /// Tests every checksum, even of pages that this backend has read before.
    fn verify_pages(self, object: &Object) {
        let pages = object.len.div_ceil(PAYLOAD_SIZE as u64);
        if pages > object.capacity().into() {
            self.damaged("A segment is longer than the blocks listed for it.");
        }
        for ordinal in 0..pages as u32 {
            pause();
            self.lock_page(object.block(ordinal), Access::Read).payload(object.tag(ordinal));
        }
    }

    fn verify_segment(self, part: &Part) -> (u64, u64) {
        let segment = self.open_segment(part);
        segment.verify();
        if let Some(corrections) = &part.corrections {
            let mut comparison = Comparison { stored: &*self.source(corrections), offset: 0, is_equal: true };
            segment.write_corrections(&mut comparison);
            if !comparison.is_equal || comparison.offset != corrections.len {
                self.damaged("A segment's statistics do not agree with its dead rows.");
            }
        }
        (segment.rows().into(), segment.live_rows().into())
    }
}

/// Compares what is written to it with a stored stream.
struct Comparison<'a> {
    stored: &'a dyn Source,
    offset: u64,
    is_equal: bool,
}

impl Sink for Comparison<'_> {
    fn write(&mut self, bytes: &[u8]) {
        let mut stored = vec![0; bytes.len()];
        self.stored.read(self.offset, &mut stored);
        self.is_equal &= stored == bytes;
        self.offset += bytes.len() as u64;
    }
}
