//! Evaluates a scan's expressions: operands, queries, and whatever must be worked out from a table row.

use std::cell::RefCell;
use std::ptr;
use std::rc::Rc;

use pgrx::pg_sys::{self, Datum, EState, ExprContext, ExprState, NodeTag, TupleTableSlot};
use pgrx::{IntoDatum, PgMemoryContexts};

use crate::pg::column::each_element;
use crate::pg::expr::Expr;
use crate::pg::statement::call::Call;
use crate::pg::statement::{Execution, Search};
use crate::score::Scorer;

/// An expression that is ready to run, for as long as the executor.
#[derive(Clone, Copy)]
pub struct Compiled(*mut ExprState);

impl Compiled {
    /// # Safety
    /// `context` belongs to the same executor, and has whatever row or value the expression reads.
    pub unsafe fn value(self, context: *mut ExprContext) -> Option<Datum> {
        let mut is_null = false;
        // SAFETY: the caller's promise.
        let value = unsafe { pg_sys::ExecEvalExprSwitchContext(self.0, context, &mut is_null) };
        (!is_null).then_some(value)
    }
}

/// The values that it gives last until [`Self::reset`].
pub struct Evaluator {
    context: *mut ExprContext,
    execution: Rc<Execution>,
    /// So that a rescan compiles nothing anew.
    compiled: RefCell<Vec<(Expr, Compiled)>>,
}

impl Evaluator {
    /// # Safety
    /// `executor` outlives every use of the result.
    pub unsafe fn new(executor: *mut EState) -> Self {
        // SAFETY: the caller's promise.
        let (context, execution) =
            unsafe { (pg_sys::CreateExprContext(executor), Execution::of((*executor).es_query_cxt)) };
        Self { context, execution, compiled: RefCell::default() }
    }

    pub fn execution(&self) -> &Execution {
        &self.execution
    }

    pub fn compile(&self, expr: Expr) -> Compiled {
        if let Some(&(_, compiled)) = self.compiled.borrow().iter().find(|(known, _)| *known == expr) {
            return compiled;
        }
        // SAFETY: the planner gives a scan no subqueries to evaluate, so the expression needs no parent.
        let entry = unsafe {
            PgMemoryContexts::For((*self.context).ecxt_per_query_memory).switch_to(|_| {
                let kept = expr.copy();
                pg_sys::fix_opfuncids(kept.raw());
                (kept, Compiled(pg_sys::ExecInitExpr(kept.raw(), ptr::null_mut())))
            })
        };
        self.compiled.borrow_mut().push(entry);
        entry.1
    }

    pub fn reset(&self) {
        // SAFETY: the context is ours.
        unsafe { pg_sys::MemoryContextReset((*self.context).ecxt_per_tuple_memory) }
    }

    /// Runs `work` in the memory that [`Self::reset`] frees.
    pub fn briefly<T>(&self, work: impl FnOnce() -> T) -> T {
        // SAFETY: the context is ours.
        unsafe { PgMemoryContexts::For((*self.context).ecxt_per_tuple_memory).switch_to(|_| work()) }
    }

    /// Of an expression that reads no row.
    pub fn value(&self, expr: Expr) -> Option<Datum> {
        // SAFETY: the context has the statement's parameters.
        if expr.tag() == NodeTag::T_Const { expr.value() } else { unsafe { self.compile(expr).value(self.context) } }
    }

    /// # Safety
    /// `row` is one of the table that the expression reads.
    pub unsafe fn of_row(&self, compiled: Compiled, row: *mut TupleTableSlot) -> Option<Datum> {
        // SAFETY: the caller's promise.
        unsafe {
            (*self.context).ecxt_scantuple = row;
            compiled.value(self.context)
        }
    }

    /// # Safety
    /// The expression's one input is a `CoerceToDomainValue` of this value's type.
    pub unsafe fn of_value(&self, compiled: Compiled, value: Option<Datum>) -> Option<Datum> {
        // SAFETY: the caller's promise.
        unsafe {
            let context = &mut *self.context;
            (context.domainValue_datum, context.domainValue_isNull) = (value.unwrap_or(Datum::null()), value.is_none());
            compiled.value(context)
        }
    }

    /// The search that the call would make of any row. `None` if its query is NULL.
    pub fn search(&self, call: &Call) -> Option<Rc<Search>> {
        Some(self.search_for(call, self.value(call.query())?, call.query().type_id()))
    }

    /// One for each element of an array of queries that is not NULL.
    pub fn searches(&self, call: &Call, queries: Expr) -> Vec<Rc<Search>> {
        let mut searches = Vec::new();
        // SAFETY: the value is an array of that type.
        self.value(queries).inspect(|&array| unsafe {
            let query_type = pg_sys::get_base_element_type(queries.type_id());
            each_element(array, |query| searches.extend(query.map(|query| self.search_for(call, query, query_type))));
        });
        searches
    }

    fn search_for(&self, call: &Call, query: Datum, query_type: pg_sys::Oid) -> Rc<Search> {
        // SAFETY: each caller passes a query with its type.
        unsafe { self.execution.bound_search(call.binding, call.document(), query_type, query) }
    }

    /// A NULL query scores as one without words does.
    pub fn scorer(&self, call: &Call) -> (Rc<Search>, Rc<Scorer>) {
        let without_words = || self.search_for(call, "".into_datum().expect("a text is not NULL"), pg_sys::TEXTOID);
        let search = self.search(call).unwrap_or_else(without_words);
        let arguments = std::array::from_fn(|number| self.value(*call.args.get(2 + number)?));
        // SAFETY: these are the arguments of a score, or none.
        let scorer = unsafe { search.scorer(arguments) };
        (search, scorer)
    }
}
