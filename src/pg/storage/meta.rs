//! The metapage, block 0: all that says what the index consists of. One WAL record takes it from one state to the next.

use pgrx::PgSqlErrorCode;
use pgrx::pg_sys::{self, BlockNumber};
use serde::{Deserialize, Serialize};

use super::page::{Access, Edit, PAYLOAD_SIZE, Page, Tag};
use super::{Store, fault};
use crate::pg::error::Error;
use crate::row::Schema;
use crate::text::{Analyzer, Language};

pub const FORMAT_VERSION: u32 = 1;

/// Every format keeps this tag in the same place, so that any release can tell which one it has met.
const TAG: Tag = Tag { object: u64::from_le_bytes(*b"bm25meta"), ordinal: FORMAT_VERSION };

/// What the index was built with. `ALTER INDEX` does not change it.
#[derive(Clone, Copy)]
pub struct Settings {
    pub analyzer: Analyzer,
    pub schema: Schema,
}

/// The start of the metapage: what an insert or an up-to-date reader needs.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Header {
    /// Drawn at random by each build.
    pub incarnation: u64,
    language: String,
    keep_accents: bool,
    positions: bool,
    fields: usize,
    columns: usize,
    /// Rises with every change but an append to the open log.
    pub revision: u64,
    /// Rises whenever VACUUM marks rows dead.
    pub vacuum_count: u64,
    /// The log that inserts append to.
    pub log: Option<Part>,
    /// Holds the catalog when that does not fit after the header.
    pub overflow: Option<Object>,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Catalog {
    next_id: u64,
    /// How many sweeps for dead rows have begun.
    pub sweeps: u64,
    pub parts: Vec<Part>,
    /// Objects that are being written, or whose writer has died.
    pub reserved: Vec<Object>,
    /// Blocks that a search may still be reading, in rising order.
    pub retired: Vec<Retired>,
}

#[derive(Clone, PartialEq)]
pub struct Meta {
    pub header: Header,
    pub catalog: Catalog,
}

/// A byte stream. No two objects of an index ever share an id.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Object {
    pub id: u64,
    pub len: u64,
    pub extents: Vec<Extent>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Extent {
    pub start: BlockNumber,
    pub end: BlockNumber,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Retired {
    pub extent: Extent,
    /// The next transaction ID at some time after the blocks were unlinked.
    pub stamp: Option<u64>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Kind {
    Log,
    Segment,
}

/// Some of the index's rows.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Part {
    pub kind: Kind,
    pub data: Object,
    pub rows: u32,
    pub dead_rows: u32,
    /// No sweep up to this one has anything left to remove here.
    pub swept: u64,
    pub dead: Option<Object>,
    /// Written from `dead`. If that is there and this is not, VACUUM owes it.
    pub corrections: Option<Object>,
}

impl Extent {
    pub fn len(self) -> u32 {
        self.end - self.start
    }
}

impl Object {
    pub fn tag(&self, ordinal: u32) -> Tag {
        Tag { object: self.id, ordinal }
    }

    /// The pages set aside for it.
    pub fn capacity(&self) -> u32 {
        self.extents.iter().map(|extent| extent.len()).sum()
    }

    pub fn block(&self, ordinal: u32) -> BlockNumber {
        let mut rest = ordinal;
        for extent in &self.extents {
            if rest < extent.len() {
                return extent.start + rest;
            }
            rest -= extent.len();
        }
        unreachable!("an object's extents cover its length")
    }
}

impl Part {
    pub fn new(kind: Kind, data: Object, rows: u32, swept: u64) -> Self {
        Self { kind, data, rows, dead_rows: 0, swept, dead: None, corrections: None }
    }

    pub fn id(&self) -> u64 {
        self.data.id
    }

    pub fn live_rows(&self) -> u32 {
        self.rows - self.dead_rows
    }

    pub fn objects(&self) -> impl Iterator<Item = &Object> {
        std::iter::once(&self.data).chain(&self.dead).chain(&self.corrections)
    }
}

impl Meta {
    fn new(Settings { analyzer, schema }: Settings) -> Self {
        let mut random = [0; 8];
        // SAFETY: fills the bytes that we give it.
        assert!(unsafe { pg_sys::pg_strong_random(random.as_mut_ptr().cast(), random.len()) }, "no random numbers");
        // Ids count up from here, so that no page of another index passes for one of ours.
        let incarnation = u64::from_le_bytes(random) >> 9;
        let header = Header {
            incarnation,
            language: analyzer.language.name().to_owned(),
            keep_accents: analyzer.keep_accents,
            positions: schema.positions,
            fields: schema.fields,
            columns: schema.columns,
            revision: 0,
            vacuum_count: 0,
            log: None,
            overflow: None,
        };
        Self { header, catalog: Catalog { next_id: incarnation, ..Catalog::default() } }
    }

    fn to_bytes(&self) -> Vec<u8> {
        encode(&(&self.header, &self.catalog))
    }

    pub fn new_id(&mut self) -> u64 {
        self.catalog.next_id += 1;
        self.catalog.next_id
    }

    /// Every part, the open log last.
    pub fn parts(&self) -> impl Iterator<Item = &Part> {
        self.catalog.parts.iter().chain(&self.header.log)
    }

    pub fn part(&self, id: u64) -> Option<&Part> {
        self.catalog.parts.iter().find(|part| part.id() == id)
    }

    /// Unlinks a part that the caller has claimed.
    pub fn take_part(&mut self, id: u64) -> Part {
        let parts = &mut self.catalog.parts;
        parts.remove(parts.iter().position(|part| part.id() == id).expect("a claimed part stays in the catalog"))
    }
}

fn encode(value: &impl Serialize) -> Vec<u8> {
    postcard::to_allocvec(value).expect("plain data can be encoded")
}

/// The metapage, locked.
pub struct MetaPage {
    store: Store,
    pub page: Page,
    pub header: Header,
    header_len: usize,
}

impl MetaPage {
    fn inline_catalog(&self) -> &[u8] {
        &self.page.payload(TAG)[self.header_len..]
    }

    pub fn read(&self) -> Meta {
        let catalog = match &self.header.overflow {
            Some(overflow) => postcard::from_bytes(&self.store.read_locked(overflow, 0)),
            None => postcard::from_bytes(self.inline_catalog()),
        };
        let catalog = catalog.unwrap_or_else(|_| self.page.damaged("has an unreadable list of segments"));
        Meta { header: self.header.clone(), catalog }
    }

    /// The payload with `self.header` as it is now, and the catalog as it was.
    pub fn with_new_header(&self) -> Vec<u8> {
        let mut bytes = encode(&self.header);
        bytes.extend_from_slice(self.inline_catalog());
        bytes
    }

    fn write(&self, mut meta: Meta) {
        meta.header.revision += 1;
        let catalog = encode(&meta.catalog);
        let previous = meta.header.overflow.take();
        let mut bytes = meta.to_bytes();
        // The slack is for the header, which grows a little as rows are appended to the log.
        if bytes.len() > PAYLOAD_SIZE - 32 || fault::is_on("overflow") {
            // The previous copy stays whole until the metapage no longer points to it.
            meta.header.overflow = previous;
            let extent = meta.free_extent(catalog.len().div_ceil(PAYLOAD_SIZE) as u32);
            let overflow = Object { id: meta.header.revision, len: catalog.len() as u64, extents: vec![extent] };
            for (ordinal, payload) in (0..).zip(catalog.chunks(PAYLOAD_SIZE)) {
                self.store.write_page(&overflow, ordinal, payload);
            }
            meta.header.overflow = Some(overflow);
            bytes = encode(&meta.header);
        }
        self.store.write_pages(&[(&self.page, Edit::Replace(&bytes))]);
    }
}

impl Store {
    /// Writes the metapage of an empty index.
    pub fn create(self, settings: Settings) {
        assert_eq!(self.blocks(), 0, "a new index already holds data");
        self.write_pages(&[(&self.blank_page(0), Edit::Create(TAG, &Meta::new(settings).to_bytes()))]);
    }

    pub fn create_init_fork(self, settings: Settings) {
        self.write_init_fork(TAG, &Meta::new(settings).to_bytes());
    }

    pub(super) fn lock_meta(self, access: Access) -> MetaPage {
        let page = self.lock_page(0, access);
        let found = page.tag();
        if found.object == TAG.object && found.ordinal > FORMAT_VERSION {
            self.too_new(format!("It has format {}, and this release reads format {FORMAT_VERSION}.", found.ordinal));
        }
        let payload = page.payload(TAG);
        let (header, rest) = postcard::take_from_bytes(payload).unwrap_or_else(|_| page.damaged("is unreadable"));
        let header_len = payload.len() - rest.len();
        MetaPage { store: self, page, header, header_len }
    }

    #[cold]
    fn too_new(self, detail: String) -> ! {
        let message = format!("index \"{}\" was built by a newer release of bm25", self.name());
        Error::new(PgSqlErrorCode::ERRCODE_FEATURE_NOT_SUPPORTED, message)
            .detail(detail)
            .hint("Install the newer release, or rebuild the index with REINDEX.")
            .raise()
    }

    pub(super) fn meta(self) -> Meta {
        self.lock_meta(Access::Read).read()
    }

    /// Changes the metapage atomically. `change` runs under its lock, so it is quick and waits for nothing.
    pub(super) fn update<T>(self, change: impl FnOnce(&mut Meta) -> T) -> T {
        let page = self.lock_meta(Access::Write);
        let before = page.read();
        let mut meta = before.clone();
        meta.stamp_retired();
        let result = change(&mut meta);
        if meta != before {
            page.write(meta);
        }
        result
    }

    pub(super) fn settings_in(self, header: &Header) -> Settings {
        let language = Language::from_name(&header.language)
            .unwrap_or_else(|| self.too_new(format!("This release does not know its language, {}.", header.language)));
        Settings {
            analyzer: Analyzer { language, keep_accents: header.keep_accents },
            schema: Schema { fields: header.fields, columns: header.columns, positions: header.positions },
        }
    }

    fn header(self) -> Header {
        self.lock_meta(Access::Read).header
    }

    pub fn settings(self) -> Settings {
        self.identify().1
    }

    /// A number that tells this build of the index from any other, and its settings.
    pub fn identify(self) -> (u64, Settings) {
        let header = self.header();
        (header.incarnation, self.settings_in(&header))
    }

    pub fn vacuum_count(self) -> u64 {
        self.header().vacuum_count
    }
}
