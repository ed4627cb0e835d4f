//! Recognises a bound call in a query or plan, and whether a scan can answer it.

use std::rc::Rc;

use pgrx::pg_sys::{self, Oid};

use super::binding::{Kind, Packed};
use super::shape::{Family, Shape};
use crate::pg::expr::Expr;

/// A bound call in a query or plan.
#[derive(Clone, Copy)]
pub struct Call {
    pub expr: Expr,
    pub binding: Packed,
    /// The document, the query and the parameters, if any.
    pub args: &'static [Expr],
}

impl Call {
    pub fn of(expr: Expr) -> Option<Self> {
        expr.get::<pg_sys::FuncExpr>()?;
        let (binding, args) = Self::split(expr.args())?;
        Some(Self { expr, binding, args })
    }

    /// Takes the binding off the end of a list of arguments, if it has one.
    pub fn split(args: &[Expr]) -> Option<(Packed, &[Expr])> {
        let (last, args) = args.split_last()?;
        Some((Packed::of(*last)?, args))
    }

    /// A match, score or distance that a scan of `relation` could take from the index of `shape`.
    pub fn served(expr: Expr, relation: i32, shape: &Shape) -> Option<Self> {
        let call = Self::on_relation(expr, relation)?;
        // A union's branches, and a child and its parent, can have the same column in different fields.
        let (parts, fields) = (call.args[0].parts(), call.binding.fields());
        let is_held =
            |(part, field): (&Expr, usize)| shape.fields.get(field).is_some_and(|&held| part.is_field(relation, held));
        let is_same = parts.len() == fields.len() && parts.iter().zip(fields).all(is_held);
        (is_same && call.index_for(shape.table)?.index == shape.index).then_some(call)
    }

    /// A match, score or distance whose arguments, but for the document, hold for a whole scan of `relation`.
    pub fn on_relation(expr: Expr, relation: i32) -> Option<Self> {
        let call = Self::of(expr).filter(|call| call.kind() != Kind::Other)?;
        (call.document().reads(relation) && call.args[1..].iter().all(|arg| arg.is_fixed_for(relation))).then_some(call)
    }

    pub fn kind(&self) -> Kind {
        self.binding.kind()
    }

    pub fn document(&self) -> Expr {
        self.args[0]
    }

    pub fn query(&self) -> Expr {
        self.args[1]
    }

    /// Whether the two have the same score, up to its sign.
    pub fn scores_like(&self, other: &Self) -> bool {
        self.binding.key() == other.binding.key() && self.args == other.args
    }

    /// Whether the two put the same query to the same fields.
    pub fn searches_like(&self, other: &Self) -> bool {
        self.binding.key() == other.binding.key() && self.query() == other.query()
    }

    /// The index that holds the documents of `table`, which is the call's own or a child of it.
    fn index_for(&self, table: Oid) -> Option<Rc<Shape>> {
        Family::member(self.binding.origins(), table)
    }
}
