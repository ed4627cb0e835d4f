//! Turns a chosen path into a plan.
//!
//! The scan's row lists scores beside the table's columns. Postgres then replaces each call in the target list and
//! conditions by a reference to that row, whatever expression the call sits in.

use pgrx::pg_guard;
use pgrx::pg_sys::{self, CustomPath, CustomScan, List, NodeTag, Plan, PlannerInfo, RelOptInfo};

use super::bitmap;
use super::relation::{Relation, condition_of};
use crate::pg::expr::{Expr, expr_list, items, list_of, make};
use crate::pg::ffi::{replace_nestloop_param_placeholdervar, replace_nestloop_param_var};
use crate::pg::scan;
use crate::pg::scan::{Methods, Request};
use crate::pg::statement::binding::Kind;
use crate::pg::statement::call::Call;
use crate::pg::statement::shape::{Shape, shape_of};

pub static METHODS: Methods<pg_sys::CustomPathMethods> = Methods(pg_sys::CustomPathMethods {
    CustomName: c"BM25".as_ptr(),
    PlanCustomPath: Some(plan),
    ReparameterizeCustomPathByChild: None,
});

#[pg_guard]
unsafe extern "C-unwind" fn plan(
    root: *mut PlannerInfo,
    rel: *mut RelOptInfo,
    path: *mut CustomPath,
    outputs: *mut List,
    clauses: *mut List,
    children: *mut List,
) -> *mut Plan {
    let (relation, plan) = (Relation { root, rel }, make::<CustomScan>());
    // SAFETY: the planner's own arguments, for a path of ours.
    unsafe {
        let mut request = Request::from_list((*path).custom_private);
        let shape = shape_of(request.settings.index).expect("the planner has locked the index");
        let clauses = relation.divide(clauses, &shape);
        let conditions: Vec<_> = clauses.on_rows.iter().map(|&clause| condition_of(clause)).collect();
        let mut columns = Expr::each_in((*(*path).path.pathtarget).exprs).to_vec();
        if !request.settings.mode.is_count() {
            columns =
                scan_row(relation, &shape, columns.into_iter().chain(conditions.iter().copied()).chain(request.key));
        }
        let is_parameterized = !(*path).path.param_info.is_null();
        let for_scan = |expr| if is_parameterized { with_parameters(relation, expr) } else { expr };
        request.conditions = Expr::slice(clauses.in_index.iter().map(|&clause| for_scan(condition_of(clause))));
        request.key = request.key.map(for_scan);
        // Postgres looks here for the parameters whose change calls for a rescan.
        let private = columns
            .iter()
            .chain(request.conditions)
            .chain(&request.key)
            .chain(&request.alternative)
            .chain(request.limits);
        plan.custom_exprs = expr_list(private.flat_map(|expr| expr.find_all(|node| node.tag() == NodeTag::T_Param)));
        let entry =
            |(column, number): (Expr, i16)| pg_sys::makeTargetEntry(column.raw(), number, std::ptr::null_mut(), false);
        plan.custom_scan_tlist = list_of(columns.into_iter().zip(1..).map(entry));
        plan.custom_plans = list_of(items(children).map(|child| bitmap::in_plan(child)));
        (plan.scan.scanrelid, plan.scan.plan.targetlist, plan.scan.plan.qual) =
            ((*rel).relid, outputs, expr_list(conditions));
        (plan.flags, plan.methods, plan.custom_private) =
            ((*path).flags, scan::methods(request.settings.mode), request.to_list());
    }
    &raw mut plan.scan.plan
}

/// Whether a scan of this index can work out `expr` for the nodes above it.
pub fn hands_over(expr: Expr, relation: i32, shape: &Shape) -> bool {
    Call::served(expr, relation, shape)
        .is_some_and(|call| call.kind() != Kind::Match && !call.args[1..].iter().any(|arg| arg.has_vars()))
}

/// The columns and scores that these expressions, or a projection yet to come, may read.
fn scan_row(relation: Relation, shape: &Shape, exprs: impl Iterator<Item = Expr>) -> Vec<Expr> {
    let (number, mut columns) = (relation.number(), Vec::new());
    let is_column = |node: Expr| node.get::<pg_sys::Var>().is_some_and(|var| var.varno == number);
    let mut add = |column: Expr| {
        if !columns.contains(&column) && (is_column(column) || hands_over(column, number, shape)) {
            columns.push(column);
        }
    };
    let (all, wanted) = (Expr::list(exprs), relation.wanted_scores());
    let scores = all.into_iter().flat_map(|all| relation.scores_in(all, number)).chain(wanted.iter().copied());
    let variables = all.iter().chain(&wanted).flat_map(|expr| expr.find_all(is_column));
    variables.chain(scores).for_each(&mut add);
    columns
}

/// Replaces what comes from the outer side of a nested loop by parameters, as Postgres does for what it knows of.
fn with_parameters(relation: Relation, expr: Expr) -> Expr {
    // SAFETY: in an expression that is fixed for the relation, every other variable is the outer side's.
    expr.map(|node| unsafe {
        match node.tag() {
            NodeTag::T_Var if !node.reads(relation.number()) => {
                Expr::new(replace_nestloop_param_var(relation.root, node.raw()))
            }
            NodeTag::T_PlaceHolderVar => Expr::new(replace_nestloop_param_placeholdervar(relation.root, node.raw())),
            _ => None,
        }
    })
}
