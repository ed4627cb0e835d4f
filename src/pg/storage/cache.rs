//! What each backend remembers of the indexes it has searched.
//!
//! An entry is checked against the metapage on every use, so nothing has to invalidate it. Objects never change, but for
//! the growth of a log, and never share an id, so whatever was read from one stays right.

use std::cell::{Cell, RefCell};
use std::ops::Deref;
use std::rc::Rc;

use foldhash::HashMap;
use pgrx::pg_sys::Oid;

use super::Store;
use super::meta::{Header, Kind, Part};
use super::page::Access;
use crate::row::Row;
use crate::search::View;
use crate::segment::{Memo, RowSet, Segment, Source};

/// For logs and dead rows. Segments' memos have a budget of their own.
const BUDGET: usize = 8 << 20;

/// What an entry or a segment is thought to take beyond those.
const OVERHEAD: usize = 1 << 10;

/// When memos run short, entries that have gone unused for this many searches make way.
const IDLE_SEARCHES: u64 = 4096;

thread_local! {
    static CACHE: RefCell<Cache> = RefCell::default();
    static SNAPSHOTS_HELD: Cell<usize> = const { Cell::new(0) };
}

/// An index as it was at one moment. It can be read for as long as the MVCC snapshot under which it was taken, and the
/// lock on the index, are held. It can be dropped at any time.
pub struct Snapshot {
    view: Rc<View>,
    vacuum_count: u64,
}

impl Snapshot {
    fn new(view: Rc<View>, vacuum_count: u64) -> Self {
        SNAPSHOTS_HELD.set(SNAPSHOTS_HELD.get() + 1);
        Self { view, vacuum_count }
    }

    /// If the index's count has moved on from this, the view may have rows that VACUUM has since taken from the table.
    pub fn vacuum_count(&self) -> u64 {
        self.vacuum_count
    }

    pub(super) fn any_is_held() -> bool {
        SNAPSHOTS_HELD.get() > 0
    }
}

impl Clone for Snapshot {
    fn clone(&self) -> Self {
        Self::new(self.view.clone(), self.vacuum_count)
    }
}

impl Drop for Snapshot {
    fn drop(&mut self) {
        SNAPSHOTS_HELD.set(SNAPSHOTS_HELD.get() - 1);
    }
}

impl Deref for Snapshot {
    type Target = View;

    fn deref(&self) -> &View {
        &self.view
    }
}

#[derive(Default)]
struct Cache {
    entries: HashMap<Oid, Entry>,
    bytes: usize,
    clock: u64,
}

struct Entry {
    store: Store,
    header: Header,
    /// All but the open log, which is in the header.
    parts: Vec<Part>,
    loaded: HashMap<u64, Loaded>,
    view: Rc<View>,
    bytes: usize,
    last_used: u64,
}

/// What has been read of one object.
enum Loaded {
    Segment(Rc<dyn Source>, Rc<Memo>),
    Dead(Rc<RowSet>),
    Log { len: u64, rows: Vec<Rc<Row>> },
}

impl Store {
    pub fn snapshot(self) -> Snapshot {
        CACHE.with_borrow_mut(|cache| {
            cache.clock += 1;
            let meta = self.lock_meta(Access::Read);
            let is_same_build =
                |entry: &Entry| entry.store == self && entry.header.incarnation == meta.header.incarnation;
            if let Some(entry) = cache.entries.get_mut(&self.oid).filter(|e| e.store == self && e.header == meta.header)
            {
                drop(meta);
                entry.last_used = cache.clock;
                let snapshot = Snapshot::new(entry.view.clone(), entry.header.vacuum_count);
                cache.trim();
                return snapshot;
            }
            // Out of the cache, an entry that an error leaves half made is simply dropped.
            let old = cache.entries.remove(&self.oid).inspect(|old| cache.bytes -= old.bytes).filter(is_same_build);
            let (parts, loaded) = match old {
                Some(old) if old.header.revision == meta.header.revision => (old.parts, old.loaded),
                old => (meta.read().catalog.parts, old.map(|old| old.loaded).unwrap_or_default()),
            };
            let header = meta.header.clone();
            drop(meta);
            let entry = Entry::load(self, header, parts, loaded, cache.clock);
            let snapshot = Snapshot::new(entry.view.clone(), entry.header.vacuum_count);
            cache.bytes += entry.bytes;
            cache.entries.insert(self.oid, entry);
            cache.trim();
            snapshot
        })
    }
}

impl Cache {
    fn trim(&mut self) {
        if self.bytes > BUDGET {
            let mut uses: Vec<u64> = self.entries.values().map(|entry| entry.last_used).collect();
            let middle = uses.len() / 2;
            self.forget_before(*uses.select_nth_unstable(middle).1);
        } else if self.clock.is_multiple_of(IDLE_SEARCHES) && Memo::budget_is_spent() {
            self.forget_before(self.clock - IDLE_SEARCHES);
        }
    }

    fn forget_before(&mut self, time: u64) {
        self.entries.retain(|_, entry| entry.last_used >= time);
        self.bytes = self.entries.values().map(|entry| entry.bytes).sum();
    }
}

impl Entry {
    /// Reads only what is not in `known`.
    fn load(store: Store, header: Header, parts: Vec<Part>, known: HashMap<u64, Loaded>, now: u64) -> Self {
        let mut loader = Loader { store, known, loaded: HashMap::default(), bytes: OVERHEAD };
        let mut view = View { schema: store.settings_in(&header).schema, segments: Vec::new(), rows: Vec::new() };
        for part in parts.iter().chain(&header.log) {
            match part.kind {
                Kind::Segment => view.segments.push(loader.segment(part)),
                Kind::Log => loader.log(part, &mut view.rows),
            }
        }
        Self { store, header, parts, loaded: loader.loaded, view: Rc::new(view), bytes: loader.bytes, last_used: now }
    }
}

struct Loader {
    store: Store,
    known: HashMap<u64, Loaded>,
    loaded: HashMap<u64, Loaded>,
    bytes: usize,
}

impl Loader {
    fn segment(&mut self, part: &Part) -> Segment {
        let (source, mut segment) = match self.known.remove(&part.id()) {
            Some(Loaded::Segment(source, memo)) => (source.clone(), Segment::reopen(source, memo)),
            _ => {
                let source = self.store.source(&part.data);
                (source.clone(), Segment::open(source))
            }
        };
        self.loaded.insert(part.id(), Loaded::Segment(source, segment.memo()));
        self.bytes += OVERHEAD;
        if let Some(object) = &part.dead {
            let dead = match self.known.remove(&object.id) {
                Some(Loaded::Dead(dead)) => dead,
                _ => Rc::new(self.store.dead_rows(part).expect("the part has dead rows")),
            };
            self.loaded.insert(object.id, Loaded::Dead(dead.clone()));
            self.bytes += object.len as usize;
            segment = segment.with_dead(dead);
        }
        match &part.corrections {
            Some(corrections) => segment.with_corrections(self.store.source(corrections)),
            None => segment,
        }
    }

    fn log(&mut self, part: &Part, into: &mut Vec<Rc<Row>>) {
        let (known_len, mut rows) = match self.known.remove(&part.id()) {
            Some(Loaded::Log { len, rows }) => (len, rows),
            _ => (0, Vec::new()),
        };
        rows.extend(self.store.read_log(&part.data, known_len).into_iter().map(Rc::new));
        into.extend_from_slice(&rows);
        self.loaded.insert(part.id(), Loaded::Log { len: part.data.len, rows });
        self.bytes += 2 * part.data.len as usize;
    }
}
