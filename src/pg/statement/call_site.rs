//! A call of one of our functions on a row: finds its search, and analyses its document.

use std::rc::Rc;

use itertools::Itertools;
use pgrx::PgMemoryContexts;
use pgrx::pg_sys::{self, Datum, FunctionCallInfo};

use super::Execution;
use super::binding::{Packed, identify};
use super::call::Call;
use super::document::{DocumentType, Value};
use super::search::{Arguments, Search};
use crate::pg::expr::Expr;
use crate::row::{Document, Row};

/// What is the same for every call from one place in a statement.
struct Site {
    execution: Rc<Execution>,
    is_bound: bool,
    /// Under `ANY` or `ALL` the binding is not an argument of this function, but of one around its document.
    outer_binding: Option<Packed>,
    is_text_query: bool,
    document: DocumentType,
}

/// The arguments of a function that takes a document and a query, in that order.
pub struct CallSite<'a> {
    site: &'a Site,
    args: &'a [pg_sys::NullableDatum],
}

impl CallSite<'_> {
    /// # Safety
    /// `fcinfo` is that of the running function, which takes a document and then a `text` or `bm25query`, and leaves
    /// `fn_extra` alone.
    pub unsafe fn new(fcinfo: FunctionCallInfo) -> Self {
        // SAFETY: the caller's promise; the site lives as long as the function's own memory.
        unsafe {
            let (function, args) = ((*fcinfo).flinfo, (*fcinfo).args.as_slice((*fcinfo).nargs as usize));
            if (*function).fn_extra.is_null() {
                let (mut types, mut declared) = (std::ptr::null_mut(), 0);
                pg_sys::get_func_signature((*function).fn_oid, &mut types, &mut declared);
                let site = Site {
                    execution: Execution::of((*function).fn_mcxt),
                    is_bound: args.len() > declared as usize,
                    outer_binding: Expr::new((*function).fn_expr).and_then(binding_of_quantified),
                    is_text_query: *types.add(1) == pg_sys::TEXTOID,
                    document: DocumentType::new(pg_sys::get_fn_expr_argtype(function, 0)),
                };
                (*function).fn_extra = PgMemoryContexts::For((*function).fn_mcxt).leak_and_drop_on_delete(site).cast();
            }
            Self { site: &*(*function).fn_extra.cast(), args }
        }
    }

    pub fn argument(&self, position: usize) -> Option<Datum> {
        Some(&self.args[position]).filter(|arg| !arg.isnull).map(|arg| arg.value)
    }

    /// The arguments after the query, in a function that has those of `bm25_score`.
    pub fn scoring_arguments(&self) -> Arguments {
        let declared = self.args.len() - usize::from(self.site.is_bound);
        std::array::from_fn(|number| (2 + number < declared).then(|| self.argument(2 + number))?)
    }

    fn document(&self) -> Value {
        // SAFETY: the first argument is of that type.
        unsafe { self.site.document.value(self.argument(0)) }
    }

    /// `None` if the query is NULL.
    pub fn search(&self) -> Option<Rc<Search>> {
        // SAFETY: only the planner adds an argument, and the query is of the type that the function declares.
        unsafe {
            let binding = self.site.is_bound.then(|| Packed::new(self.args[self.args.len() - 1].value));
            Some(self.site.execution.search(
                binding.or(self.site.outer_binding),
                self.document().parts(),
                self.argument(1)?,
                self.site.is_text_query,
            ))
        }
    }

    /// Visits each text with its index field, in the document's order.
    pub fn each_text(&self, search: &Search, mut visit: impl FnMut(usize, &str)) {
        self.fields(search).for_each(|(field, part)| part.each_text(|text| visit(field, text)));
    }

    /// The analysed document. A NULL one is empty.
    pub fn row(&self, search: &Search) -> Row {
        let mut document = Document::new();
        for (field, part) in self.fields(search).sorted_unstable_by_key(|&(field, _)| field) {
            part.each_text(|text| document.push_text(field, text));
        }
        Row::analyze(&search.analyzer(), &search.collection().schema, 0, &document)
    }

    fn fields(&self, search: &Search) -> impl Iterator<Item = (usize, Value)> {
        search.fields().iter().copied().zip(self.document().split(&search.collection().lead))
    }
}

fn binding_of_quantified(call: Expr) -> Option<Packed> {
    // A parallel worker has planned nothing.
    identify(call.get::<pg_sys::ScalarArrayOpExpr>()?.opfuncid);
    Call::of(call.args()[0]).map(|wrapper| wrapper.binding)
}
