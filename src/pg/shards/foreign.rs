//! Has a postgres_fdw shard match, rank and limit its own rows.
//!
//! postgres_fdw sends no stable function, and no limit to a partition. So the statement that it plans for a shard is
//! wrapped in one that does the rest. It still owns the connections, the transactions and the waiting.

use std::ffi::{CStr, c_int};
use std::ptr::null_mut;

use itertools::Itertools;
use pgrx::pg_sys::{ForeignPath, ForeignScan, List, NodeTag, Oid, Plan, PlannerInfo, RelOptInfo};
use pgrx::prelude::*;

use super::gathering;
use super::remote::{Reading, Writer, is_default_collation};
use crate::pg::deparse::where_clause;
use crate::pg::expr::{Expr, expr_list, items, list_of, string};
use crate::pg::extension::c_string;
use crate::pg::statement::call::Call;

/// Where postgres_fdw keeps these in a scan's private list.
const STATEMENT: c_int = 0;
const COLUMNS: c_int = 1;

/// # Safety
/// The arguments are those of a hook that has just been shown a foreign table's paths.
pub unsafe fn take_over(root: &PlannerInfo, relation: &mut RelOptInfo) {
    // SAFETY: the caller's promise. The routines are this plan's own copy, which the executor does not use.
    unsafe {
        // postgres_fdw would turn an UPDATE or DELETE that has no condition left here into one with none at all.
        let only_reads = (*root.parse).commandType == pg_sys::CmdType::CMD_SELECT && root.rowMarks.is_null();
        let searches = |expr: Expr| expr.any(|node| Call::of(node).is_some());
        let conditions = items::<pg_sys::RestrictInfo>(relation.baserestrictinfo);
        let is_matched = conditions.map(|condition| Expr::at((*condition).clause)).any(searches);
        let is_searched = is_matched || Expr::new(root.processed_tlist).is_some_and(searches);
        if !only_reads || !is_searched || !is_postgres_fdw(relation.serverid) {
            return;
        }
        if is_matched {
            items::<pg_sys::Path>(relation.pathlist).for_each(|path| (*path).pathkeys = null_mut());
        }
        relation.fdwroutine = pg_sys::GetFdwRoutineByServerId(relation.serverid);
        (*relation.fdwroutine).GetForeignPlan = Some(plan_scan);
    }
}

fn is_postgres_fdw(server: Oid) -> bool {
    // SAFETY: catalog lookups; a table that is being scanned has a handler.
    unsafe {
        let wrapper = pg_sys::GetForeignDataWrapper((*pg_sys::GetForeignServer(server)).fdwid);
        CStr::from_ptr(pg_sys::get_func_name((*wrapper).fdwhandler)) == c"postgres_fdw_handler"
    }
}

#[pg_guard]
unsafe extern "C-unwind" fn plan_scan(
    root: *mut PlannerInfo,
    relation: *mut RelOptInfo,
    table: Oid,
    path: *mut ForeignPath,
    outputs: *mut List,
    conditions: *mut List,
    outer: *mut Plan,
) -> *mut ForeignScan {
    // SAFETY: the arguments are the planner's, and are passed on as they came.
    unsafe {
        let plan =
            (*pg_sys::GetFdwRoutineByServerId((*relation).serverid)).GetForeignPlan.expect("a wrapper plans scans");
        let scan = pg_sys::ffi::pg_guard_ffi_boundary(|| plan(root, relation, table, path, outputs, conditions, outer));
        // Joins and aggregates that postgres_fdw sends by itself inherit this routine.
        if (*scan).scan.scanrelid > 0 && (*path).path.pathkeys.is_null() {
            let mut shard = ShardScan::new(&*root, &mut *scan, table);
            match gathering::sole_call(Expr::each_in((*(*relation).reltarget).exprs).iter().copied()) {
                Some(call) => shard.ask_for_statistics(&call),
                None => shard.search(&*relation, Expr::each_in((*(*path).path.pathtarget).exprs)),
            }
        }
        scan
    }
}

/// A scan of one foreign table as postgres_fdw planned it.
struct ShardScan<'a> {
    root: &'a PlannerInfo,
    scan: &'a mut ForeignScan,
    reading: Reading,
    writer: Writer,
    /// The conditions that postgres_fdw kept for this server.
    conditions: &'a [Expr],
    /// The numbers of the columns that its statement returns.
    columns: Vec<i16>,
    statement: String,
}

impl<'a> ShardScan<'a> {
    /// # Safety
    /// postgres_fdw planned `scan` for `table`, under `root`.
    unsafe fn new(root: &'a PlannerInfo, scan: &'a mut ForeignScan, table: Oid) -> Self {
        // SAFETY: the caller's promise.
        unsafe {
            let conditions = Expr::each_in(scan.scan.plan.qual);
            let everything = conditions.iter().copied().chain(Expr::new(root.processed_tlist));
            let columns = pg_sys::list_nth(scan.fdw_private, COLUMNS).cast::<List>();
            let count = columns.as_ref().map_or(0, |list| list.length);
            Self {
                root,
                reading: Reading { number: scan.scan.scanrelid as i32, table },
                writer: Writer::new(Expr::each_in(scan.fdw_exprs).to_vec(), everything),
                conditions,
                columns: (0..count).map(|position| pg_sys::list_nth_int(columns, position) as i16).collect(),
                statement: string((*pg_sys::list_nth(scan.fdw_private, STATEMENT).cast::<pg_sys::String>()).sval),
                scan,
            }
        }
    }

    /// Makes the scan return the call's value in place of a row, as the scan of a remote aggregate does.
    fn ask_for_statistics(&mut self, call: &Call) {
        let (conditions, kept) = self.write_conditions();
        let Some(output) = self.writer.write_statistics(call, self.reading.table).filter(|_| kept.is_empty()) else {
            return;
        };
        self.replace_statement(&output, &format!("{conditions} LIMIT 1"), &[1], kept);
        // SAFETY: makes a node from plain values.
        let output = unsafe { pg_sys::makeTargetEntry(call.expr.raw(), 1, null_mut(), false) };
        (self.scan.scan.scanrelid, self.scan.fdw_scan_tlist, self.scan.fdw_recheck_quals) =
            (0, list_of([output]), null_mut());
    }

    fn search(&mut self, relation: &RelOptInfo, outputs: &[Expr]) {
        let (conditions, kept) = self.write_conditions();
        let root = self.root;
        let ranking =
            kept.is_empty().then(|| self.writer.attempt(|writer| write_ranking(root, relation, writer))).flatten();
        let clauses = conditions + &ranking.unwrap_or_default();
        if clauses.is_empty() {
            return;
        }
        let is_used = |&column: &i16| {
            let is_column = |var: &pg_sys::Var| var.varno == self.reading.number && [0, column].contains(&var.varattno);
            outputs.iter().chain(&kept).any(|expr| expr.any(|node| node.get().is_some_and(is_column)))
        };
        let columns: Vec<_> = self.columns.iter().copied().filter(is_used).collect();
        let names = if columns.is_empty() { "NULL".into() } else { self.names(&columns) };
        self.replace_statement(&names, &clauses, &columns, kept);
    }

    /// A `WHERE` clause, and the conditions that must stay on this server.
    fn write_conditions(&mut self) -> (String, Vec<Expr>) {
        let (sent, kept): (Vec<_>, Vec<_>) = (self.conditions.iter())
            .map(|&condition| self.writer.attempt(|writer| writer.write(condition, self.reading)).ok_or(condition))
            .partition_result();
        (where_clause(sent), kept)
    }

    fn names(&self, columns: &[i16]) -> String {
        // SAFETY: the table has these columns.
        let name = |&column| unsafe {
            string(pg_sys::quote_identifier(pg_sys::get_attname(self.reading.table, column, false)))
        };
        columns.iter().map(name).join(", ")
    }

    /// The subquery gives the shard's columns the names that they have here.
    fn replace_statement(&mut self, outputs: &str, clauses: &str, columns: &[i16], kept: Vec<Expr>) {
        let (inner, names) = (&self.statement, self.names(&self.columns));
        let statement = c_string(&format!("SELECT {outputs} FROM ({inner}) shard ({names}){clauses}"));
        (self.scan.scan.plan.qual, self.scan.fdw_exprs) = (expr_list(kept), expr_list(self.writer.parameters.clone()));
        // SAFETY: replaces two entries of the list by nodes of the same kinds.
        unsafe {
            let columns = columns.iter().fold(null_mut(), |list, &column| pg_sys::lappend_int(list, column.into()));
            let entry = |position| &mut (*pg_sys::list_nth_cell(self.scan.fdw_private, position)).ptr_value;
            *entry(STATEMENT) = pg_sys::makeString(pg_sys::pstrdup(statement.as_ptr())).cast();
            *entry(COLUMNS) = columns.cast();
        }
    }
}

/// The query's own order and limit, if they apply straight to the rows of this table or of its parent.
fn write_ranking(root: &PlannerInfo, relation: &RelOptInfo, writer: &mut Writer) -> Option<String> {
    // SAFETY: reads the query that is being planned.
    unsafe {
        let query = &*root.parse;
        let regroups = [query.groupClause, query.groupingSets, query.distinctClause].iter().any(|list| !list.is_null())
            || query.hasAggs
            || query.hasWindowFuncs
            || query.hasTargetSRFs
            || root.hasHavingQual;
        let mut number = 0;
        let top = if relation.top_parent_relids.is_null() { relation.relids } else { relation.top_parent_relids };
        if regroups || !pg_sys::bms_equal(top, root.all_baserels) || !pg_sys::bms_get_singleton_member(top, &mut number)
        {
            return None;
        }
        let entry = (*root.simple_rte_array.add(number as usize)).as_ref()?;
        let reading =
            Some(Reading { number, table: entry.relid }).filter(|_| entry.rtekind == pg_sys::RTEKind::RTE_RELATION)?;
        let count = writer.write(Expr::new(query.limitCount)?, reading)?;
        let offset = Expr::new(query.limitOffset).map_or(Some("0".into()), |offset| writer.write(offset, reading))?;
        let keys = items(query.sortClause)
            .map(|key| write_sort_key(root, key, reading, writer))
            .collect::<Option<Vec<_>>>()?;
        let order = if keys.is_empty() { String::new() } else { format!(" ORDER BY {}", keys.join(", ")) };
        let ties = if query.limitOption == pg_sys::LimitOption::LIMIT_OPTION_WITH_TIES { "WITH TIES" } else { "ONLY" };
        // A NULL count is no limit, and the sum must not overflow.
        Some(format!("{order} FETCH FIRST (least({count}::numeric + coalesce({offset}, 0), 9e18)) ROWS {ties}"))
    }
}

/// # Safety
/// `key` is in the `ORDER BY` of the root's query.
unsafe fn write_sort_key(
    root: &PlannerInfo,
    key: *mut pg_sys::SortGroupClause,
    reading: Reading,
    writer: &mut Writer,
) -> Option<String> {
    // SAFETY: the caller's promise; an entry of the type cache is never freed.
    let (value, key, orders, collation) = unsafe {
        let value = Expr::at(pg_sys::get_sortgroupclause_expr(key, root.processed_tlist));
        let orders =
            pg_sys::lookup_type_cache(value.type_id(), (pg_sys::TYPECACHE_LT_OPR | pg_sys::TYPECACHE_GT_OPR) as _);
        (value, &*key, &*orders, pg_sys::exprCollation(value.raw()))
    };
    let (_, direction) =
        [(orders.lt_opr, "ASC"), (orders.gt_opr, "DESC")].into_iter().find(|(sort, _)| *sort == key.sortop)?;
    let nulls = if key.nulls_first { "FIRST" } else { "LAST" };
    let sorts_alike = value.tag() == NodeTag::T_Var || is_default_collation(collation);
    Some(format!("{} {direction} NULLS {nulls}", sorts_alike.then(|| writer.write(value, reading))??))
}
