//! Which index a document means. The choice depends on the catalog and the query's conditions, never on cost.

use std::ptr;
use std::rc::Rc;

use pgrx::PgSqlErrorCode;
use pgrx::pg_sys::{self, NodeTag, Oid};

use super::trace::Traced;
use crate::pg::catalog::{READ_LOCK, descendants, open, relation_kind, relation_name, translate};
use crate::pg::column::TextKind;
use crate::pg::error::Error;
use crate::pg::expr::{Expr, expr_list, oids, string};
use crate::pg::ffi::get_partition_ancestors;
use crate::pg::statement::shape::{Shape, shapes_of};

/// An index that holds all of a document.
#[derive(Clone)]
pub struct Cover {
    pub shape: Rc<Shape>,
    /// The index field for each part of the document.
    pub fields: Vec<usize>,
}

impl Cover {
    pub fn has_distinct_fields(&self) -> bool {
        (1..self.fields.len()).all(|at| !self.fields[..at].contains(&self.fields[at]))
    }
}

pub enum Choice {
    One(Cover),
    /// Partial indexes with different predicates, the best for each.
    Several(Vec<Cover>),
    None,
}

/// A document's parts over its table as relation 1, or `None` for the whole row.
pub fn parts_of(document: Expr) -> Option<Vec<Expr>> {
    if document.get::<pg_sys::Var>().is_some_and(|var| var.varattno == 0) {
        return None;
    }
    let parts = document.parts();
    // The catalog has its expressions simplified, and those of a subquery are not yet.
    // SAFETY: simplifies an expression.
    let simplify = |part: Expr| unsafe { Expr::at(pg_sys::eval_const_expressions(ptr::null_mut(), part.raw())) };
    Some(parts.iter().map(|&part| if part.bare().tag() == NodeTag::T_Var { part } else { simplify(part) }).collect())
}

/// The indexes that cover a document, best first. A parent that has none borrows those of its first child that does,
/// and a foreign partition those of its nearest ancestor.
pub fn covers(traced: &Traced) -> Vec<Cover> {
    let parts = parts_of(traced.expr);
    let in_table = |table: Oid| {
        let cover = |shape: &Rc<Shape>| {
            let field_of = |&part: &Expr| {
                let part = translate(part, traced.table, table);
                shape.fields.iter().position(|&field| part.is_field(1, field))
            };
            let fields = match &parts {
                Some(parts) => parts.iter().map(field_of).collect::<Option<_>>()?,
                None => (0..shape.fields.len()).collect(),
            };
            Some(Cover { shape: shape.clone(), fields })
        };
        shapes_of(table).iter().filter(|shape| shape.is_valid).filter_map(cover).collect::<Vec<_>>()
    };
    let mut covers = in_table(traced.table);
    if covers.is_empty() {
        let lenders = match relation_kind(traced.table) {
            // SAFETY: a catalog lookup that returns OIDs.
            pg_sys::RELKIND_FOREIGN_TABLE => unsafe { oids(get_partition_ancestors(traced.table)) },
            pg_sys::RELKIND_RELATION if traced.with_children => descendants(traced.table, READ_LOCK),
            _ => Vec::new(),
        };
        covers = lenders.into_iter().map(in_table).find(|covers| !covers.is_empty()).unwrap_or_default();
    }
    covers.sort_by_key(|cover| cover.shape.preference(parts.is_none()));
    covers
}

pub fn choose(mut covers: Vec<Cover>, table: Oid, conditions: impl FnOnce() -> Vec<Expr>) -> Choice {
    if covers.len() > 1 && covers[0].shape.predicate.is_some() {
        let conditions = expr_list(conditions());
        // SAFETY: both are lists of conditions over relation 1.
        let is_implied =
            |cover: &Cover| unsafe { pg_sys::predicate_implied_by(predicate(cover, table).raw(), conditions, false) };
        if covers.iter().any(is_implied) {
            covers.retain(is_implied);
        }
        let mut best: Vec<Cover> = Vec::new();
        for cover in covers {
            if !best.iter().any(|better| better.shape.predicate == cover.shape.predicate) {
                best.push(cover);
            }
        }
        if best.len() > 1 {
            return Choice::Several(best);
        }
        covers = best;
    }
    covers.into_iter().next().map_or(Choice::None, Choice::One)
}

fn predicate(cover: &Cover, table: Oid) -> Expr {
    translate(cover.shape.predicate.expect("the index is partial"), cover.shape.table, table)
}

/// A partial index's predicate with each column replaced by the value that a condition equates it to, such as `$1`.
/// It then says at run time whether the index applies.
pub fn predicate_on_values(cover: &Cover, table: Oid, conditions: &[Expr]) -> Option<Expr> {
    let value_of = |column: Expr| {
        conditions.iter().find_map(|condition| {
            let value = condition.value_of(column)?;
            // SAFETY: a catalog lookup.
            let fits = unsafe { pg_sys::IsBinaryCoercible(value.type_id(), column.type_id()) };
            (fits && value.is_fixed_for(1)).then(|| value.copy())
        })
    };
    let tested = predicate(cover, table).map(|node| node.get::<pg_sys::Var>().and_then(|_| value_of(node)));
    // SAFETY: a predicate is a list of conditions.
    (!tested.has_vars()).then(|| unsafe { Expr::at(pg_sys::make_ands_explicit(tested.copy().raw())) })
}

pub fn ambiguous(covers: &[Cover]) -> Error {
    let names: Vec<_> = covers.iter().map(|cover| relation_name(cover.shape.index)).collect();
    Error::new(
        PgSqlErrorCode::ERRCODE_AMBIGUOUS_FUNCTION,
        format!("cannot choose among the partial bm25 indexes {}", names.join(", ")),
    )
    .hint("Add the predicate of one to the WHERE clause, or name one with bm25_using(query, 'index').")
}

pub fn not_indexed(traced: &Traced) -> Error {
    let table = relation_name(traced.table);
    // SAFETY: prints expressions over that table.
    let print = |part: Expr| unsafe {
        let context = pg_sys::deparse_context_for(pg_sys::get_rel_name(traced.table), traced.table);
        let text = string(pg_sys::deparse_expression(part.bare().raw(), context, false, false));
        if part.bare().tag() == NodeTag::T_Var { text } else { format!("({text})") }
    };
    let columns = match parts_of(traced.expr) {
        Some(parts) => parts.into_iter().map(print).collect::<Vec<_>>().join(", "),
        None => text_columns(traced.table),
    };
    Error::new(PgSqlErrorCode::ERRCODE_UNDEFINED_OBJECT, format!("no bm25 index on {table} covers ({columns})"))
        .hint(format!("CREATE INDEX ON {table} USING bm25 ({columns});"))
}

fn text_columns(table: Oid) -> String {
    let table = open(table);
    let descriptor = table.tuple_desc();
    let texts = descriptor.iter().filter(|column| !column.attisdropped && TextKind::of(column.atttypid).is_some());
    // SAFETY: a name is a C string.
    let names = texts.map(|column| unsafe { string(pg_sys::quote_identifier(column.attname.data.as_ptr())) });
    names.collect::<Vec<_>>().join(", ")
}
