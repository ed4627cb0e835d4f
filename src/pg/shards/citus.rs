//! Calls on a table that Citus distributes.
//!
//! Citus sends a statement to the shards as text, and each binds the calls to its own index. For a plain statement on
//! one table it sends what the planner made of it, so there the statistics are gathered while planning and written into
//! the query. For any other it sends the statement as typed, and a score is refused unless it is sure to be right.

use std::cell::RefCell;
use std::ptr::{from_ref, null_mut};
use std::rc::Rc;

use pgrx::pg_sys::{self, NodeTag, Oid, PlannerGlobal, PlannerInfo};
use pgrx::{PgMemoryContexts, PgSqlErrorCode};

use super::functions::{carrying, tally_of};
use super::remote::call_of;
use super::uses_statistics;
use crate::pg::catalog::{relation_name, shard_key};
use crate::pg::column::query::query_from_datum;
use crate::pg::deparse::print;
use crate::pg::error::Error;
use crate::pg::expr::{Expr, items};
use crate::pg::extension::{function, query_type};
use crate::pg::statement::call::Call;
use crate::pg::statement::shape::shape_of;
use crate::pg::statement::{Execution, Search};

type Gathered = RefCell<Vec<(*mut PlannerGlobal, Call, Rc<Search>)>>;

thread_local! {
    /// The searches of each plan being made. Never dropped: their memory is gone by the time a backend exits.
    static GATHERED: &'static Gathered = Box::leak(Box::default());
}

struct ForgetPlan(*mut PlannerGlobal);

impl Drop for ForgetPlan {
    fn drop(&mut self) {
        GATHERED.with(|gathered| gathered.borrow_mut().retain(|(plan, ..)| *plan != self.0));
    }
}

/// What to send in place of the call that was bound as `bound`, or `None` to send it as it was written.
///
/// `conditions` are what the statement demands of `table`, as relation 1.
pub fn for_citus(root: &PlannerInfo, table: Oid, bound: Expr, conditions: &[Expr]) -> Option<Expr> {
    let (call, key) = (Call::of(bound)?, shard_key(table)??);
    if !uses_statistics(&call) {
        // With the very query of the score, the shard's index ranks and matches in one pass.
        return gathered(root, &call).map(|search| with_statistics(&call, &search));
    }
    // SAFETY: the root is that of a query.
    let statement = unsafe { &*root.parse };
    // SAFETY: estimating changes nothing in the root. It folds stable functions, which hold for this one run.
    let query = unsafe { Expr::at(pg_sys::estimate_expression_value(from_ref(root).cast_mut(), call.query().raw())) };
    // Citus plans again when it knows the parameters.
    if conditions.iter().any(|&condition| fixes(condition, key)) || query.any(is_parameter) || carries_statistics(query)
    {
        return None;
    }
    if query.tag() != NodeTag::T_Const || !is_plain(statement, table) {
        needs_plain_statement(table, &call).raise();
    }
    if root.query_level > 1 {
        return (!is_planned_again(root)).then(|| needs_plain_statement(table, &call).raise());
    }
    let search = gathered(root, &call).or_else(|| gather(root, &call, query))?;
    Some(match call.expr.function_name() == Some(c"bm25_statistics") {
        true => constant(pg_sys::JSONBOID, tally_of(&search).to_jsonb()),
        false => with_statistics(&call, &search),
    })
}

fn is_parameter(node: Expr) -> bool {
    node.get::<pg_sys::Param>().is_some_and(|parameter| parameter.paramkind == pg_sys::ParamKind::PARAM_EXTERN)
}

fn fixes(condition: Expr, key: Expr) -> bool {
    condition.value_of(key).is_some_and(|value| value.tag() == NodeTag::T_Const || is_parameter(value.bare()))
}

fn carries_statistics(query: Expr) -> bool {
    let known = query.value().filter(|_| query.type_id() == query_type());
    // SAFETY: the constant is a `bm25query`.
    known.is_some_and(|value| unsafe { query_from_datum(value, false) }.statistics().is_some())
        || query.function_name() == Some(c"bm25_with_statistics")
}

fn entries(statement: &pg_sys::Query) -> impl Iterator<Item = &pg_sys::RangeTblEntry> {
    // SAFETY: a range table is a list of its entries.
    unsafe { items::<pg_sys::RangeTblEntry>(statement.rtable).map(|entry| &*entry) }
}

/// Citus runs a subquery that has a limit as a statement of its own, and so comes back here for it. The exception is the
/// source of an `INSERT`, which it may send as typed; one that only wraps the subquery has been merged away by now.
fn is_planned_again(subquery: &PlannerInfo) -> bool {
    // SAFETY: a subquery's root has a parent, and both have a query.
    let (own, outer) = unsafe { (&*subquery.parse, &*(*subquery.parent_root).parse) };
    let source = entries(outer).find(|entry| entry.rtekind == pg_sys::RTEKind::RTE_SUBQUERY);
    let is_source =
        outer.commandType == pg_sys::CmdType::CMD_INSERT && source.is_some_and(|entry| !entry.subquery.is_null());
    !own.limitCount.is_null() && !is_source
}

fn is_plain(statement: &pg_sys::Query, table: Oid) -> bool {
    // Before Postgres 16, the query of a view lists the view itself.
    let is_read = |entry: &&pg_sys::RangeTblEntry| entry.inFromCl || entry.relkind as u8 != pg_sys::RELKIND_VIEW;
    entries(statement).filter(is_read).map(|entry| entry.relid).eq([table])
        && statement.commandType == pg_sys::CmdType::CMD_SELECT
        && statement.cteList.is_null()
        && !statement.hasSubLinks
        && !statement.hasWindowFuncs
}

fn gathered(root: &PlannerInfo, call: &Call) -> Option<Rc<Search>> {
    let is_same = |(plan, known, _): &&(_, Call, _)| *plan == root.glob && known.searches_like(call);
    GATHERED.with(|gathered| gathered.borrow().iter().find(is_same).map(|(.., search)| Rc::clone(search)))
}

/// `None` if the query is NULL.
fn gather(root: &PlannerInfo, call: &Call, query: Expr) -> Option<Rc<Search>> {
    // SAFETY: the constant is a query, of the type that it says.
    let search =
        unsafe { Execution::default().bound_search(call.binding, call.document(), query.type_id(), query.value()?) };
    PgMemoryContexts::CurrentMemoryContext.leak_and_drop_on_delete(ForgetPlan(root.glob));
    GATHERED.with(|gathered| gathered.borrow_mut().push((root.glob, *call, search.clone())));
    use_plan_once(call.expr.get::<pg_sys::FuncExpr>()?.funcid);
    Some(search)
}

fn constant(type_id: Oid, varlena: pg_sys::Datum) -> Expr {
    // SAFETY: makes a node from plain values.
    unsafe { Expr::at(pg_sys::makeConst(type_id, -1, pg_sys::InvalidOid, -1, varlena, false, false)) }
}

/// A plan with statistics in it is good for one run. This tells the session's cached statements that call `function`,
/// the one being planned among them, to plan again, as a change to the function would.
fn use_plan_once(function: Oid) {
    let (cache, none) = (pg_sys::SysCacheIdentifier::PROCOID as _, pg_sys::Datum::null());
    // SAFETY: such a notice can arrive at any time.
    unsafe {
        pg_sys::CallSyscacheCallbacks(cache, pg_sys::GetSysCacheHashValue(cache, function.into(), none, none, none))
    }
}

/// The same call with no binding, and a `bm25query` that carries the statistics.
fn with_statistics(call: &Call, search: &Search) -> Expr {
    let query = carrying(search, tally_of(search)).to_bytes();
    let pg_sys::FuncExpr { funcid, funcresulttype, .. } = *call.expr.get().expect("a call is of a function");
    let (mut types, mut count) = (null_mut(), 0);
    // SAFETY: a catalog lookup, which makes an array of `count` types.
    let types = unsafe {
        pg_sys::get_func_signature(funcid, &mut types, &mut count);
        std::slice::from_raw_parts_mut(types, count as usize)
    };
    types[1] = query_type();
    let overload = function(call.expr.function_name().expect("a call is of a function"), types);
    call_of(
        overload,
        funcresulttype,
        [call.document(), Expr::of_bytes(query_type(), &query)].into_iter().chain(call.args[2..].iter().copied()),
    )
}

fn needs_plain_statement(table: Oid, call: &Call) -> Error {
    let name = relation_name(table);
    let shape = call.binding.origins().next().and_then(|origin| shape_of(origin.index));
    let columns = shape.map(|shape| {
        call.binding.fields().map(|field| print(shape.fields[field], table)).collect::<Vec<_>>().join(", ")
    });
    let document = columns.map_or(name.clone(), |columns| format!("({columns})"));
    let search = format!("FROM {name} WHERE {document} @@@ 'words' ORDER BY score DESC LIMIT 10");
    Error::new(
        PgSqlErrorCode::ERRCODE_FEATURE_NOT_SUPPORTED,
        format!("cannot rank all the shards of {name} in this statement"),
    )
    .detail("Citus would have each shard score with its own statistics.")
    .hint(format!(
        "Rank in a subquery that reads only that table and has a limit: \
             SELECT * FROM (SELECT *, bm25_score({document}, 'words') AS score {search}) best;"
    ))
}
