//! Binds `doc @@@ ANY (array)` and `ALL`, which the planner never asks us to simplify.
//!
//! It does ask what they cost, without saying which one it means. So we look through the query, and wrap each document
//! in a call of `bm25_document`, which carries the binding.

use std::ptr;

use pgrx::pg_sys::{self, Node, Oid, PlannerInfo};

use super::bind::bind;
use super::relation::{Relation, condition_of};
use crate::pg::expr::{Expr, expr_list, items, make};
use crate::pg::extension;
use crate::pg::statement::call::Call;

/// # Safety
/// `root` is null, or that of a query whose expressions have been simplified.
pub unsafe fn bind_all(root: *mut PlannerInfo, function: Oid) {
    // SAFETY: the caller's promise. A comparison has two arguments, of which the first is replaced by its like.
    unsafe {
        let Some(planner) = root.as_ref().filter(|planner| !planner.parse.is_null()) else { return };
        let is_unbound = |node: Expr| {
            node.get::<pg_sys::ScalarArrayOpExpr>().is_some_and(|node| node.opfuncid == function)
                && Call::of(node.args()[0]).is_none()
        };
        let unbound_in = |trees: &[*mut Node]| {
            trees
                .iter()
                .filter_map(|&tree| Expr::new(tree))
                .flat_map(|tree| tree.find_all(is_unbound))
                .collect::<Vec<_>>()
        };
        let wrap = |comparison: Expr, wrapper: Expr| {
            (*(*(*comparison.raw::<pg_sys::ScalarArrayOpExpr>()).args).elements).ptr_value = wrapper.raw()
        };

        let (query, mut wrapped) = (&*planner.parse, Vec::new());
        let lists = [planner.processed_tlist, query.returningList, query.mergeActionList].map(<*mut _>::cast);
        for comparison in
            unbound_in(&[[query.jointree.cast(), query.havingQual, query.onConflict.cast()], lists].concat())
        {
            if let Some(wrapper) = bound_document(root, comparison, function) {
                wrapped.push((comparison.args()[0], wrapper));
                wrap(comparison, wrapper);
            }
        }
        // The conditions of a table's children are copies.
        for number in 0..if wrapped.is_empty() { 0 } else { planner.simple_rel_array_size as usize } {
            let relation = Relation { root, rel: *planner.simple_rel_array.add(number) };
            let Some(rel) = relation.rel.as_ref() else { continue };
            let clauses = items(rel.baserestrictinfo).chain(items(rel.joininfo));
            for comparison in unbound_in(&clauses.map(|clause| condition_of(clause).raw()).collect::<Vec<_>>()) {
                let original =
                    wrapped.iter().find(|(document, _)| relation.translate(*document) == comparison.args()[0]);
                original.inspect(|(_, wrapper)| wrap(comparison, relation.translate(*wrapper)));
            }
        }
    }
}

/// `None` if only the queries can say which index is meant.
unsafe fn bound_document(root: *mut PlannerInfo, comparison: Expr, function: Oid) -> Option<Expr> {
    let [document, queries] = comparison.args().try_into().ok()?;
    // SAFETY: binds the match of one unknown query; the wrapper returns its argument, so it has that type.
    unsafe {
        let (query, one) = (make::<pg_sys::Param>(), make::<pg_sys::FuncExpr>());
        query.paramtype = pg_sys::get_base_element_type(queries.type_id());
        (one.funcid, one.funcresulttype, one.args) =
            (function, pg_sys::BOOLOID, expr_list([document, Expr::at(ptr::from_mut(query))]));
        let bound = bind(root, one).and_then(Call::of)?;
        let (document, binding) = (bound.document(), *bound.expr.args().last()?);
        let (wrapper, collation) =
            (extension::function(c"bm25_document", &[pg_sys::ANYELEMENTOID]), pg_sys::exprCollation(document.raw()));
        let format = pg_sys::CoercionForm::COERCE_EXPLICIT_CALL;
        Expr::new(pg_sys::makeFuncExpr(
            wrapper,
            document.type_id(),
            expr_list([document, binding]),
            collation,
            collation,
            format,
        ))
    }
}
