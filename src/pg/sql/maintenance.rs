//! `bm25_info`, `bm25_check` and `bm25_optimize`.

use pgrx::pg_sys::{LOCKMODE, Oid};
use pgrx::prelude::*;
use pgrx::{PgSqlErrorCode, PgTupleDesc};

use crate::pg::am;
use crate::pg::catalog::{READ_LOCK, check_owner, descendants, require_select};
use crate::pg::error::Error;
use crate::pg::index::Index;
use crate::pg::statement::binding::Origin;
use crate::pg::statement::policy;
use crate::pg::storage::{FORMAT_VERSION, Usage};
use crate::search::View;

/// Opens an index that `authorize` allows, given its table. The table is locked first, as it is by `REINDEX` and `DROP`.
fn open(oid: Oid, lock: LOCKMODE, authorize: impl FnOnce(Oid)) -> Index {
    // SAFETY: catalog lookups and a lock, for which any OID will do.
    unsafe {
        let table = pg_sys::IndexGetRelation(oid, true);
        if table != pg_sys::InvalidOid {
            authorize(table);
            pg_sys::LockRelationOid(table, READ_LOCK);
            pg_sys::LockRelationOid(oid, lock);
        }
        if pg_sys::get_rel_relkind(oid) == 0 {
            Error::new(PgSqlErrorCode::ERRCODE_UNDEFINED_OBJECT, format!("index {} does not exist", oid.to_u32()))
                .detail("It may have just been dropped, or replaced by REINDEX CONCURRENTLY.")
                .raise();
        }
    }
    let index = Index::open(oid, READ_LOCK);
    if !index.is_valid() && !index.is_partitioned() {
        let message = format!("index \"{}\" is not valid", index.name());
        Error::new(PgSqlErrorCode::ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE, message)
            .detail("It is being built or dropped concurrently, or such a command has failed.")
            .raise();
    }
    index
}

/// Visits the index, or else each of its partitions that has storage.
fn for_each_stored(index: &Index, lock: LOCKMODE, mut visit: impl FnMut(&Index)) {
    if !index.is_partitioned() {
        return visit(index);
    }
    for partition in descendants(index.oid(), pg_sys::NoLock as _) {
        let partition = open(partition, lock, |_| ());
        if !partition.is_partitioned() {
            visit(&partition);
        }
    }
}

#[pg_extern]
fn bm25_info(index: Oid, fcinfo: pg_sys::FunctionCallInfo) -> pgrx::composite_type!('static, "record") {
    let index = open(index, READ_LOCK, |table| require_select(table, pg_sys::InvalidOid));
    let (mut usage, mut snapshots) = (Usage::default(), Vec::new());
    for_each_stored(&index, READ_LOCK, |index| {
        snapshots.push(index.view());
        index.store().add_usage(&mut usage);
    });
    let whole = View {
        schema: index.schema(),
        segments: snapshots.iter().flat_map(|view| view.segments.clone()).collect(),
        rows: snapshots.iter().flat_map(|view| view.rows.clone()).collect(),
    };
    let Usage { rows, segments, pending_rows, dead_rows, bytes, live_bytes, reserved_bytes } = usage;
    // SAFETY: the index is open.
    let table = unsafe { pg_sys::IndexGetRelation(index.oid(), false) };
    // One who adds a word and watches this number would learn whether a hidden row has it.
    let is_restricted =
        policy::applies(Origin { table, role: pg_sys::InvalidOid, with_children: true, index: index.oid() });
    let terms = (!is_restricted).then(|| whole.terms());
    let counts = [Some(rows), terms]
        .into_iter()
        .chain([segments, pending_rows, dead_rows, bytes, live_bytes, reserved_bytes].map(Some));
    let settings = [
        index.analyzer().language.name().into_datum(),
        index.analyzer().keep_accents.into_datum(),
        whole.schema.positions.into_datum(),
        (FORMAT_VERSION as i32).into_datum(),
    ];
    let values = counts.map(|count| (count? as i64).into_datum()).chain(settings);
    // SAFETY: the values are those of the function's OUT parameters, in order.
    unsafe {
        let mut descriptor = std::ptr::null_mut();
        pg_sys::get_call_result_type(fcinfo, std::ptr::null_mut(), &mut descriptor);
        let descriptor = PgTupleDesc::from_pg_unchecked(pg_sys::BlessTupleDesc(descriptor));
        PgHeapTuple::from_datums(descriptor, values).expect("the row has a value for each column")
    }
}

#[pg_extern]
fn bm25_check(index: Oid) {
    for_each_stored(&open(index, READ_LOCK, |_| check_owner(index)), READ_LOCK, am::check);
}

#[pg_extern]
fn bm25_optimize(index: Oid) {
    const WRITE_LOCK: LOCKMODE = pg_sys::RowExclusiveLock as _;
    // SAFETY: raises an error, or does nothing.
    unsafe { pg_sys::PreventCommandDuringRecovery(c"bm25_optimize()".as_ptr()) };
    for_each_stored(&open(index, WRITE_LOCK, |_| check_owner(index)), WRITE_LOCK, |index| {
        am::flush_batches_of(index.oid());
        index.store().optimize();
    });
}
