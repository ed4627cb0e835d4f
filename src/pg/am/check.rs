//! Checking an index against its table.

use foldhash::HashMap;
use pgrx::pg_sys::{self, Relation};

use super::table::{TableScan, with_slot};
use crate::pg::index::{Index, pointer_to};
use crate::pg::storage::Snapshot;
use crate::row::{Row, Tid};

/// Raises an error if the index is damaged, lacks a row that is visible now, or has one that the table has given up.
pub fn check(index: &Index) {
    // SAFETY: the caller has locked the table. Index expressions run as its owner, as they do in a build, and an abort
    // would undo all that is undone here.
    unsafe {
        let table = pg_sys::table_open((*(*index.raw()).rd_index).indrelid, pg_sys::NoLock as _);
        let (mut user, mut context) = Default::default();
        pg_sys::GetUserIdAndSecContext(&mut user, &mut context);
        let restricted = context | pg_sys::SECURITY_RESTRICTED_OPERATION as i32;
        pg_sys::SetUserIdAndSecContext((*(*table).rd_rel).relowner, restricted);
        let level = pg_sys::NewGUCNestLevel();
        // An older snapshot might see rows that were dead before the index was built.
        let snapshot = pg_sys::RegisterSnapshot(pg_sys::GetLatestSnapshot());
        let view = index.view();
        index.store().verify();
        check_visible_rows(index, &view, table, snapshot);
        check_slots(index, &view, table);
        pg_sys::UnregisterSnapshot(snapshot);
        pg_sys::AtEOXact_GUC(false, level);
        pg_sys::SetUserIdAndSecContext(user, context);
        pg_sys::table_close(table, pg_sys::NoLock as _);
    }
}

fn damaged(index: &Index, tid: Tid, how: &str) -> ! {
    index.store().damaged(format!("Row ({},{}) {how}.", tid >> 16, tid as u16))
}

/// # Safety
/// `table` is the index's and is open, and `snapshot` was taken before `view`.
unsafe fn check_visible_rows(index: &Index, view: &Snapshot, table: Relation, snapshot: pg_sys::Snapshot) {
    let mut logged: HashMap<Tid, Vec<&Row>> = HashMap::default();
    view.rows.iter().for_each(|row| logged.entry(row.tid()).or_default().push(row));
    let mut segments: Vec<_> = view.segments.iter().map(|own| (own, own.tids(), own.fingerprints())).collect();
    let mut visit = |tid, document: &_| {
        let in_segments = segments.iter_mut().filter_map(|(segment, tids, fingerprints)| {
            tids.row(tid).ok().filter(|&row| segment.is_live(row)).map(|row| fingerprints[row as usize])
        });
        let mut found = in_segments.chain(logged.get(&tid).into_iter().flatten().map(|row| row.fingerprint()));
        let expected = Row::analyze(&index.analyzer(), &view.schema, tid, document).fingerprint();
        match (found.next(), found.next()) {
            (None, _) => damaged(index, tid, "of the table is missing from the index"),
            (_, Some(_)) => damaged(index, tid, "is in the index twice"),
            (Some(stored), _) if stored != expected => damaged(index, tid, "differs between the table and the index"),
            _ => {}
        }
    };
    // SAFETY: the caller's promise. A concurrent build is the kind that reads by an MVCC snapshot.
    unsafe {
        let info = pg_sys::BuildIndexInfo(index.raw());
        (*info).ii_Concurrent = true;
        let scan = pg_sys::table_beginscan_strat(table, snapshot, 0, std::ptr::null_mut(), true, false);
        TableScan { table, index, info, scan, reports_progress: false }.run(&mut visit);
    }
}

/// A row whose slot in the table is free would lend its words to the next row that is put there.
///
/// # Safety
/// `table` is the index's and is open.
unsafe fn check_slots(index: &Index, view: &Snapshot, table: Relation) {
    // SAFETY: the caller's promise; our lock keeps the table from shrinking.
    unsafe {
        let blocks = pg_sys::RelationGetNumberOfBlocksInFork(table, pg_sys::ForkNumber::MAIN_FORKNUM);
        let mut free = None;
        let mut visit = |tid: Tid| {
            let is_free = |_, slot: Option<pg_sys::ItemId>| slot.is_none();
            if tid >> 16 >= blocks.into() || with_slot(table, pointer_to(tid), is_free) == Some(true) {
                free.get_or_insert(tid);
            }
        };
        view.segments.iter().for_each(|segment| segment.for_each_tid(|_, tid| visit(tid)));
        view.rows.iter().for_each(|row| visit(row.tid()));
        // A VACUUM that ran meanwhile may rightly have freed it.
        if let Some(tid) = free.filter(|_| index.vacuum_count() == view.vacuum_count()) {
            damaged(index, tid, "is in the index, but no longer in the table");
        }
    }
}
