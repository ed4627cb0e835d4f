//! Finds the index for an aggregate's document in the running plan, since the planner tells us nothing of aggregates.

use std::rc::Rc;

use pgrx::pg_sys::{self, Datum, FunctionCallInfo, NodeTag, Oid, PlanState};

use super::document::DocumentType;
use super::shape::{Shape, shapes_of};
use super::target::no_index;
use crate::pg::catalog::READ_LOCK;
use crate::pg::expr::{Expr, items};
use crate::pg::index::Index;
use crate::text::Analyzer;

/// The first argument of an aggregate, as a document of some index.
pub struct AggregateDocument {
    shape: Rc<Shape>,
    kind: DocumentType,
}

impl AggregateDocument {
    /// # Safety
    /// `fcinfo` is that of a running transition function.
    pub unsafe fn of(fcinfo: FunctionCallInfo) -> Self {
        // SAFETY: the caller's promise; the document follows the state.
        unsafe {
            Self { shape: index_of(fcinfo), kind: DocumentType::new(pg_sys::get_fn_expr_argtype((*fcinfo).flinfo, 1)) }
        }
    }

    pub fn analyzer(&self) -> Analyzer {
        Index::open(self.shape.index, READ_LOCK).analyzer()
    }

    /// # Safety
    /// `document` is a value of the argument.
    pub unsafe fn each_text(&self, document: Datum, mut visit: impl FnMut(&str)) {
        // SAFETY: the caller's promise.
        let parts = unsafe { self.kind.value(Some(document)) }.split(&self.shape);
        parts.into_iter().for_each(|part| part.each_text(&mut visit));
    }
}

unsafe fn index_of(fcinfo: FunctionCallInfo) -> Rc<Shape> {
    // SAFETY: an aggregate that is not a window function runs in a plan node, and has its arguments as a target list.
    let columns = unsafe {
        pg_sys::AggGetAggref(fcinfo).as_ref().and_then(|aggregate| {
            let argument = items::<pg_sys::TargetEntry>(aggregate.args).next()?;
            trace(Expr::at((*argument).expr), (*fcinfo).context.cast())
        })
    };
    let (table, document) = columns.unwrap_or_else(|| no_index().raise());
    // SAFETY: a catalog lookup. The name of a table or view has a row type of its own, and a list of columns has none.
    let is_whole_row =
        document.type_id() != pg_sys::RECORDOID && unsafe { pg_sys::type_is_rowtype(document.type_id()) };
    let parts = document.parts();
    let shapes = shapes_of(table);
    let covering = shapes.iter().filter(|shape| {
        shape.is_valid
            && (is_whole_row || parts.iter().all(|part| shape.fields.iter().any(|&field| part.is_field(1, field))))
    });
    covering.min_by_key(|shape| shape.preference(is_whole_row)).unwrap_or_else(|| no_index().raise()).clone()
}

/// Rewrites an expression of a plan node over the table that it reads, as relation 1.
unsafe fn trace(expr: Expr, node: *mut PlanState) -> Option<(Oid, Expr)> {
    let mut tables = Vec::new();
    let traced = expr.map(|part| {
        // SAFETY: the caller's node, and a variable of it.
        let column = unsafe { trace_column(part.get()?, node) };
        tables.push(column.map(|(table, _)| table));
        column.map(|(_, expr)| expr)
    });
    tables.dedup();
    if let [Some(table)] = tables[..] { Some((table, traced)) } else { None }
}

unsafe fn trace_column(var: &pg_sys::Var, node: *mut PlanState) -> Option<(Oid, Expr)> {
    // SAFETY: the tag says what a node is, and a variable's number says which of its inputs it reads.
    unsafe {
        let input = match (var.varno, (*node).type_) {
            (pg_sys::OUTER_VAR, NodeTag::T_AppendState) => first(
                (*node.cast::<pg_sys::AppendState>()).appendplans,
                (*node.cast::<pg_sys::AppendState>()).as_nplans,
            )?,
            (pg_sys::OUTER_VAR, NodeTag::T_MergeAppendState) => first(
                (*node.cast::<pg_sys::MergeAppendState>()).mergeplans,
                (*node.cast::<pg_sys::MergeAppendState>()).ms_nplans,
            )?,
            (pg_sys::OUTER_VAR, _) => (*node).lefttree,
            (pg_sys::INNER_VAR, _) => (*node).righttree,
            (_, NodeTag::T_SubqueryScanState) => (*node.cast::<pg_sys::SubqueryScanState>()).subplan,
            (_, NodeTag::T_CteScanState) => (*node.cast::<pg_sys::CteScanState>()).cteplanstate,
            (pg_sys::INDEX_VAR, kind) => {
                let columns = match kind {
                    NodeTag::T_IndexOnlyScanState => (*(*node).plan.cast::<pg_sys::IndexOnlyScan>()).indextlist,
                    NodeTag::T_CustomScanState => (*(*node).plan.cast::<pg_sys::CustomScan>()).custom_scan_tlist,
                    _ => return None,
                };
                return trace(Expr::at(pg_sys::get_tle_by_resno(columns, var.varattno).as_ref()?.expr), node);
            }
            (number, _) => {
                let entry = items::<pg_sys::RangeTblEntry>((*(*node).state).es_range_table)
                    .nth(usize::try_from(number - 1).ok()?)?;
                let column = pg_sys::makeVar(1, var.varattno, var.vartype, var.vartypmod, var.varcollid, 0);
                return ((*entry).rtekind == pg_sys::RTEKind::RTE_RELATION).then(|| ((*entry).relid, Expr::at(column)));
            }
        };
        let outputs = (*input.as_ref()?.plan).targetlist;
        trace(Expr::at(pg_sys::get_tle_by_resno(outputs, var.varattno).as_ref()?.expr), input)
    }
}

unsafe fn first(inputs: *mut *mut PlanState, count: i32) -> Option<*mut PlanState> {
    // SAFETY: the array has so many entries.
    (count > 0).then(|| unsafe { *inputs })
}
