//! The rows that row security shows to a role, which are all that its statistics may count.
//!
//! Policies on filter columns are answered in the index. Any other takes a query over the table.

use std::cell::RefCell;
use std::ptr;
use std::rc::Rc;

use foldhash::HashMap;
use pgrx::pg_sys::{self, BoolExprType, Datum, NodeTag, Oid, Query, SubLinkType, TupleTableSlot};
use pgrx::{PgMemoryContexts, PgSqlErrorCode};

use super::binding::Origin;
use super::collection::Part;
use super::filter::{Filter, intersection, union};
use super::heap::{has_row, indexed_tids, ranges_of};
use super::shape::Shape;
use crate::pg::catalog::{READ_LOCK, open, relation_name, translate};
use crate::pg::error::Error;
use crate::pg::expr::{Expr, expr_list, items, list_of, make};
use crate::pg::ffi::datumCopy;
use crate::pg::index::tid_of;
use crate::row::Tid;
use crate::search::Selection;

pub fn applies(origin: Origin) -> bool {
    // SAFETY: catalog lookups.
    unsafe {
        pg_sys::check_enable_rls(origin.table, origin.role, true) == pg_sys::CheckEnableRlsResult::RLS_ENABLED as i32
    }
}

thread_local! {
    static UNDERWAY: RefCell<Vec<Oid>> = const { RefCell::new(Vec::new()) };
}

/// Marks a table whose visible rows are being found, since a policy that scores its rows would need them first.
struct Underway;

impl Underway {
    fn enter(table: Oid) -> Self {
        if UNDERWAY.with_borrow(|tables| tables.contains(&table)) {
            let message = format!("infinite recursion detected in policy for relation {}", relation_name(table));
            Error::new(PgSqlErrorCode::ERRCODE_INVALID_OBJECT_DEFINITION, message)
                .detail("The policy takes a score, and a score takes the rows that the policy shows.")
                .hint("Use @@@ in the policy, or set the index option shared_statistics.")
                .raise();
        }
        UNDERWAY.with_borrow_mut(|tables| tables.push(table));
        Self
    }
}

impl Drop for Underway {
    fn drop(&mut self) {
        UNDERWAY.with_borrow_mut(Vec::pop);
    }
}

/// A selection for each member.
pub fn visible_rows(origin: Origin, members: &[(&Shape, Rc<Part>)]) -> Vec<Selection> {
    let _guard = Underway::enter(origin.table);
    let query = rows_query(origin);
    // SAFETY: the query's first table is the origin's, and the rewriter has put its policies there.
    let policies = unsafe {
        let entry = items::<pg_sys::RangeTblEntry>(query.rtable).next().expect("the query reads a table");
        Expr::new(pg_sys::eval_const_expressions(ptr::null_mut(), (*entry).securityQuals.cast()))
    };
    let in_index = |(shape, part): &(&Shape, Rc<Part>)| match policies {
        Some(policies) => select(translate(policies, origin.table, shape.table), shape, part),
        None => Some(part.view.all()),
    };
    members.iter().map(in_index).collect::<Option<_>>().unwrap_or_else(|| from_table(query, members))
}

/// `None` if the index cannot tell.
fn select(condition: Expr, shape: &Shape, part: &Part) -> Option<Selection> {
    let view = &part.view;
    if is_fixed(condition) && condition.tag() != NodeTag::T_List {
        return Some(if is_true(condition) { view.all() } else { view.select_tids(&[]) });
    }
    if condition.is_boolean(BoolExprType::OR_EXPR) {
        let mut selection = view.select_tids(&[]);
        for &arm in condition.args() {
            // As in SQL, what follows a true arm is not evaluated, and so cannot fail.
            match is_fixed(arm) {
                true if is_true(arm) => return Some(view.all()),
                true => {}
                false => selection = union(selection, select(arm, shape, part)?),
            }
        }
        return Some(selection);
    }
    if condition.tag() == NodeTag::T_List || condition.is_boolean(BoolExprType::AND_EXPR) {
        let mut selection: Option<Selection> = None;
        for conjunct in condition.conjuncts() {
            if selection.as_ref().is_some_and(|rows| rows.count() == 0) {
                break;
            }
            selection = [selection, Some(select(conjunct, shape, part)?)].into_iter().flatten().reduce(intersection);
        }
        return selection;
    }
    let filter = Filter::of(in_array(condition).unwrap_or(condition), 1, shape)?;
    // SAFETY: the value is the operand's.
    filter.operand().is_none_or(is_fixed).then(|| unsafe { filter.select(part, filter.operand().and_then(evaluate)) })
}

fn is_fixed(expr: Expr) -> bool {
    // SAFETY: walks an expression, its subqueries included.
    !expr.is_volatile() && !unsafe { pg_sys::contain_vars_of_level(expr.raw(), 0) }
}

fn is_true(condition: Expr) -> bool {
    evaluate(condition).is_some_and(|value| value.value() != 0)
}

/// Rewrites `column IN (SELECT ...)` as `column = ANY (ARRAY(SELECT ...))`.
fn in_array(condition: Expr) -> Option<Expr> {
    let link = condition.get::<pg_sys::SubLink>().filter(|link| link.subLinkType == SubLinkType::ANY_SUBLINK)?;
    // SAFETY: such a link has a test, and the new nodes are complete.
    unsafe {
        let test = Expr::at(link.testexpr);
        let (operator, &[column, element]) = (test.get::<pg_sys::OpExpr>()?, test.args()) else { return None };
        let element = element.bare().get::<pg_sys::Param>()?;
        if pg_sys::get_array_type(element.paramtype) == pg_sys::InvalidOid {
            return None;
        }
        let (array, any) = (make::<pg_sys::SubLink>(), make::<pg_sys::ScalarArrayOpExpr>());
        (array.subLinkType, array.subselect) = (SubLinkType::ARRAY_SUBLINK, link.subselect);
        (any.opno, any.inputcollid, any.useOr) = (operator.opno, operator.inputcollid, true);
        any.args = expr_list([column, Expr::at(array)]);
        Some(Expr::at(any))
    }
}

fn evaluate(expr: Expr) -> Option<Datum> {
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

fn from_table(query: &mut Query, members: &[(&Shape, Rc<Part>)]) -> Vec<Selection> {
    let mut tids: HashMap<Oid, Vec<Tid>> = HashMap::default();
    // SAFETY: a row is a table's OID and a TID, neither NULL.
    run(query, |row| unsafe {
        let [table, tid] = [1, 2].map(|column| pg_sys::slot_getattr(row, column, &mut false));
        tids.entry(Oid::from(table.value() as u32)).or_default().push(tid_of(*tid.cast_mut_ptr()));
    });
    let select = |(shape, part): &(&Shape, Rc<Part>)| {
        let tids = indexed_tids(&open(shape.table), tids.remove(&shape.table).unwrap_or_default());
        part.view.select_tids(&ranges_of(tids))
    };
    members.iter().map(select).collect()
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
fn rows_query(origin: Origin) -> &'static mut Query {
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
fn run(query: &mut Query, mut visit: impl FnMut(*mut TupleTableSlot)) {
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
