//! The pending log: analysed rows that are in no segment yet, each after its length in two bytes.

use super::meta::{Kind, Meta, MetaPage, Object, Part};
use super::page::{Access, Edit, PAYLOAD_SIZE, Page};
use super::stream::pieces;
use super::{Store, fault};
use crate::row::Row;

/// Every search reads the whole log, so it is short.
const LOG_PAGES: u32 = 6;

/// A record touches at most three pages, which with the metapage is all that one WAL record can change.
const LONGEST_RECORD: usize = 2 * PAYLOAD_SIZE;

#[must_use]
pub enum Appended {
    TooLong,
    InOpenLog,
    /// The full one that it replaced awaits a flush.
    InNewLog,
}

impl Meta {
    /// Closes the open log to inserts. It is searched as before until it is flushed.
    pub fn seal_log(&mut self) {
        self.catalog.parts.extend(self.header.log.take());
    }

    fn open_log(&mut self, store: Store) {
        let data = Object { extents: vec![self.allocate(store, LOG_PAGES)], id: self.new_id(), len: 0 };
        self.header.log = Some(Part::new(Kind::Log, data, 0, self.catalog.sweeps));
    }
}

fn has_room(log: Option<&Part>, record: &[u8]) -> bool {
    log.is_some_and(|log| log.data.len as usize + record.len() <= log.data.capacity() as usize * PAYLOAD_SIZE)
}

impl Store {
    pub fn append(self, row: &Row) -> Appended {
        let row = row.as_bytes();
        if size_of::<u16>() + row.len() > LONGEST_RECORD {
            return Appended::TooLong;
        }
        let record = [&(row.len() as u16).to_le_bytes(), row].concat();
        let mut has_sealed = false;
        loop {
            let meta = self.lock_meta(Access::Write);
            if has_room(meta.header.log.as_ref(), &record) {
                self.append_record(meta, &record);
                break;
            }
            drop(meta);
            self.update(|meta| {
                // Another backend may have been quicker.
                if !has_room(meta.header.log.as_ref(), &record) {
                    has_sealed |= meta.header.log.is_some();
                    meta.seal_log();
                    meta.open_log(self);
                }
            });
        }
        if !has_sealed {
            return Appended::InOpenLog;
        }
        fault::point("sealed");
        Appended::InNewLog
    }

    fn append_record(self, mut meta: MetaPage, record: &[u8]) {
        let log = meta.header.log.as_mut().expect("the log has room");
        let mut edits: Vec<(Page, Edit<'_>)> = Vec::with_capacity(3);
        for (ordinal, within, place) in pieces(log.data.len, record.len()) {
            let (block, tag) = (log.data.block(ordinal), log.data.tag(ordinal));
            edits.push(if within == 0 {
                (self.blank_page(block), Edit::Create(tag, &record[place]))
            } else {
                let page = self.lock_page(block, Access::Write);
                if page.payload(tag).len() != within {
                    page.damaged("does not end where the log does");
                }
                (page, Edit::Append(&record[place]))
            });
        }
        log.data.len += record.len() as u64;
        log.rows += 1;
        let header = meta.with_new_header();
        let log_edits = edits.iter().map(|(page, edit)| (page, *edit));
        self.write_pages(&[(&meta.page, Edit::Replace(&header))].into_iter().chain(log_edits).collect::<Vec<_>>());
    }

    /// The rows of a log, from an offset at which it once ended.
    pub(super) fn read_log(self, log: &Object, offset: u64) -> Vec<Row> {
        let bytes = self.read_locked(log, offset);
        let (mut rows, mut rest) = (Vec::new(), bytes.as_slice());
        let mut next_row = |rest: &mut &[u8]| {
            let (len, after) = rest.split_first_chunk()?;
            let (row, after) = after.split_at_checked(u16::from_le_bytes(*len).into())?;
            *rest = after;
            Row::from_bytes(row.to_vec()).map(|row| rows.push(row))
        };
        while !rest.is_empty() {
            next_row(&mut rest).unwrap_or_else(|| self.damaged("The log of recent rows has an unreadable record."));
        }
        rows
    }
}
