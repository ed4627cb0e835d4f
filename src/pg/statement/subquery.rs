//! Builds and runs the queries that row security takes: a policy's subqueries, and the rows that a role can see.

use std::ptr;

use pgrx::PgMemoryContexts;
use pgrx::pg_sys::{self, Datum, NodeTag, Query, TupleTableSlot};

use super::binding::Origin;
use super::heap::has_row;
use crate::pg::catalog::{READ_LOCK, open};
use crate::pg::expr::{Expr, items, list_of, make};
use crate::pg::ffi::datumCopy;

/// Of an expression that reads no row of the query around it.
pub fn evaluate(expr: Expr) -> Option<Datum> {
    if !expr.any(|node| node.tag() == NodeTag::T_SubLink) {
        return expr.evaluate();
    }
    let query = select_query([expr.copy()]);
    query.hasSubLinks = true;
    let (mut result, mut length, mut by_value) = (None, 0, false);
    // SAFETY: the row has one column, whose value is copied out of the executor's memory.
    unsafe {
        pg_sys::get_typlenbyval(expr.type_id(), &mut length, &mut by_value);
        run(query, |row| {
            let mut is_null = false;
            let value = pg_sys::slot_getattr(row, 1, &mut is_null);
            result = (!is_null).then(|| datumCopy(value, by_value, length.into()));
        });
    }
    result
}

fn select_query(outputs: impl IntoIterator<Item = Expr>) -> &'static mut Query {
    let query = make::<Query>();
    (query.commandType, query.canSetTag, query.jointree) =
        (pg_sys::CmdType::CMD_SELECT, true, make::<pg_sys::FromExpr>());
    // SAFETY: makes a node from an expression.
    let entry = |(output, number): (Expr, i16)| unsafe {
        pg_sys::makeTargetEntry(output.raw(), number, ptr::null_mut(), false)
    };
    query.targetList = list_of(outputs.into_iter().zip(1..).map(entry));
    query
}

/// `SELECT tableoid, ctid` from the table, as the origin's role and with its policies.
pub fn rows_query(origin: Origin) -> &'static mut Query {
    let table = open(origin.table);
    // SAFETY: builds what the parser would, and a SELECT is rewritten to one query.
    unsafe {
        let column =
            |number: i32, type_id| Expr::at(pg_sys::makeVar(1, number as i16, type_id, -1, pg_sys::InvalidOid, 0));
        let query = select_query([
            column(pg_sys::TableOidAttributeNumber, pg_sys::OIDOID),
            column(pg_sys::SelfItemPointerAttributeNumber, pg_sys::TIDOID),
        ]);
        let parser = pg_sys::make_parsestate(ptr::null_mut());
        let item = pg_sys::addRangeTableEntryForRelation(
            parser,
            table.as_ptr(),
            READ_LOCK,
            ptr::null_mut(),
            origin.with_children,
            true,
        );
        #[cfg(feature = "pg15")]
        {
            (*(*item).p_rte).checkAsUser = origin.role;
        }
        #[cfg(not(feature = "pg15"))]
        {
            ((*(*item).p_perminfo).checkAsUser, query.rteperminfos) = (origin.role, (*parser).p_rteperminfos);
        }
        let reference = make::<pg_sys::RangeTblRef>();
        reference.rtindex = 1;
        (query.rtable, (*query.jointree).fromlist) = ((*parser).p_rtable, list_of([ptr::from_mut(reference)]));
        &mut *items::<Query>(pg_sys::QueryRewrite(query)).next().expect("a SELECT is never rewritten away")
    }
}

/// Plans a rewritten query and runs it under the statement's snapshot.
pub fn run(query: &mut Query, mut visit: impl FnMut(*mut TupleTableSlot)) {
    let (text, none) = (c"bm25 statistics under row security".as_ptr(), ptr::null_mut::<()>());
    // SAFETY: follows the executor's protocol, and pulls rows in its own memory context as `ExecutorRun` does.
    unsafe {
        pg_sys::check_stack_depth();
        let plan = pg_sys::pg_plan_query(query, text, 0, none.cast());
        let (snapshot, receiver) = (pg_sys::GetActiveSnapshot(), pg_sys::None_Receiver);
        let running = pg_sys::CreateQueryDesc(plan, text, snapshot, none.cast(), receiver, none.cast(), none.cast(), 0);
        pg_sys::ExecutorStart(running, 0);
        loop {
            let row = PgMemoryContexts::For((*(*running).estate).es_query_cxt)
                .switch_to(|_| pg_sys::ExecProcNode((*running).planstate));
            if !has_row(row) {
                break;
            }
            visit(row);
        }
        pg_sys::ExecutorFinish(running);
        pg_sys::ExecutorEnd(running);
        pg_sys::FreeQueryDesc(running);
    }
}
