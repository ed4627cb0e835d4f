//! The rows that row security shows to a role, which are all that its statistics may count.
//!
//! Policies on filter columns are answered in the index. Any other takes a query over the table.

use std::cell::RefCell;
use std::ptr;
use std::rc::Rc;

use foldhash::HashMap;
use pgrx::PgSqlErrorCode;
use pgrx::pg_sys::{self, BoolExprType, NodeTag, Oid, Query, SubLinkType};

use super::binding::Origin;
use super::filter::{Filter, intersection, union};
use super::heap::{indexed_tids, ranges_of};
use super::part::Part;
use super::shape::Shape;
use super::subquery::{evaluate, rows_query, run};
use crate::pg::catalog::{open, relation_name, translate};
use crate::pg::error::Error;
use crate::pg::expr::{Expr, expr_list, items, make};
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
