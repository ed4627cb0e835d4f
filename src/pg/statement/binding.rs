//! What the planner found out about a call's document, carried to the executor as a hidden last argument.
//!
//! SQL cannot forge one: the functions do not declare the argument, and its type accepts no input.

use std::cell::Cell;
use std::rc::Rc;

use pgrx::pg_sys::{self, Datum, Oid};
use pgrx::{IntoDatum, varlena_to_byte_slice};

use super::shape::{Family, Shape};
use crate::pg::expr::Expr;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Match,
    Score,
    Distance,
    /// A function that no scan can answer.
    Other,
}

impl Kind {
    /// A distance is minus the score, but never the minus zero that would print as `-0`.
    pub fn value_of(self, score: f64) -> f64 {
        if self == Self::Distance { 0.0 - score } else { score }
    }
}

/// A table that the document comes from. Only a `UNION` has several.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Origin {
    pub table: Oid,
    /// The owner of the view that the table is read through; invalid for the current user.
    pub role: Oid,
    pub with_children: bool,
    /// Invalid if none was found, so that the query has to name one.
    pub index: Oid,
}

#[derive(Default)]
pub struct Binding {
    pub origins: Vec<Origin>,
    /// The index field for each part of the document.
    pub fields: Vec<usize>,
    /// The same for each index that a query not yet known might name.
    pub alternatives: Vec<(Oid, Vec<usize>)>,
}

thread_local! {
    /// The type of bindings, as last seen by the planner. Its OID changes only if the extension is made again.
    static BINDING_TYPE: Cell<Oid> = const { Cell::new(pg_sys::InvalidOid) };
}

/// Must be called before a binding is made or recognised.
pub fn find_binding_type() {
    let (cache, column) = (pg_sys::SysCacheIdentifier::TYPENAMENSP as _, pg_sys::Anum_pg_type_oid as _);
    let (name, schema) = (c"bm25binding".as_ptr().into(), crate::pg::extension::schema().into());
    // SAFETY: a catalog lookup by name and schema.
    BINDING_TYPE.set(unsafe { pg_sys::GetSysCacheOid(cache, column, name, schema, 0.into(), 0.into()) });
}

impl Binding {
    pub fn to_expr(&self, kind: Kind) -> Expr {
        let mut words = vec![kind as u32, self.origins.len() as u32];
        for origin in &self.origins {
            words.extend([
                origin.table.to_u32(),
                origin.role.to_u32(),
                origin.with_children.into(),
                origin.index.to_u32(),
            ]);
        }
        let alternatives = self.alternatives.iter().map(|(index, fields)| (index.to_u32(), fields));
        for (index, fields) in [(0, &self.fields)].into_iter().chain(alternatives) {
            words.extend([index, fields.len() as u32]);
            words.extend(fields.iter().map(|&field| field as u32));
        }
        let value = bytemuck::cast_slice::<u32, u8>(&words).into_datum().expect("bytes are not NULL");
        // SAFETY: the value is a varlena, as the type says.
        unsafe { Expr::at(pg_sys::makeConst(BINDING_TYPE.get(), -1, pg_sys::InvalidOid, -1, value, false, false)) }
    }
}

/// A binding as it is stored.
#[derive(Clone, Copy)]
pub struct Packed(&'static [u8]);

impl Packed {
    /// # Safety
    /// `value` was made by [`Binding::to_expr`], and outlives the result.
    pub unsafe fn new(value: Datum) -> Self {
        // SAFETY: the caller's promise; such a value is never stored, so never toasted.
        Self(unsafe { varlena_to_byte_slice(value.cast_mut_ptr()) })
    }

    pub fn kind(self) -> Kind {
        [Kind::Match, Kind::Score, Kind::Distance, Kind::Other][self.words().next().unwrap_or_default() as usize]
    }

    /// Equal for all calls on the same document, whatever their function.
    pub fn key(self) -> &'static [u8] {
        &self.0[size_of::<u32>()..]
    }

    pub fn origins(self) -> impl Iterator<Item = Origin> {
        (0..self.word(1) as usize).map(move |number| {
            let [table, role, with_children, index] = std::array::from_fn(|part| self.word(2 + 4 * number + part));
            Origin { table: table.into(), role: role.into(), with_children: with_children != 0, index: index.into() }
        })
    }

    pub fn unpack(self) -> Binding {
        let origins: Vec<_> = self.origins().collect();
        let mut words = self.words().skip(2 + 4 * origins.len());
        let mut lists = std::iter::from_fn(|| {
            let (index, count) = (words.next()?, words.next()?);
            Some((Oid::from(index), words.by_ref().take(count as usize).map(|field| field as usize).collect()))
        });
        let fields = lists.next().map(|(_, fields)| fields).unwrap_or_default();
        Binding { origins, fields, alternatives: lists.collect() }
    }

    fn word(self, number: usize) -> u32 {
        u32::from_ne_bytes(self.0.as_chunks().0[number])
    }

    fn words(self) -> impl Iterator<Item = u32> {
        self.0.as_chunks().0.iter().map(|&bytes| u32::from_ne_bytes(bytes))
    }
}

/// A bound call in a query or plan.
#[derive(Clone)]
pub struct Call {
    pub expr: Expr,
    pub binding: Packed,
    /// The document, the query and the parameters, if any.
    pub args: Vec<Expr>,
}

impl Call {
    pub fn of(expr: Expr) -> Option<Self> {
        expr.get::<pg_sys::FuncExpr>()?;
        let (binding, args) = Self::split(expr.args())?;
        Some(Self { expr, binding, args })
    }

    /// Takes the binding off the end of a list of arguments, if it has one.
    pub fn split(mut args: Vec<Expr>) -> Option<(Packed, Vec<Expr>)> {
        let last = args.pop()?;
        last.get::<pg_sys::Const>().filter(|constant| constant.consttype == BINDING_TYPE.get())?;
        // SAFETY: only `to_expr` makes values of this type.
        Some((unsafe { Packed::new(last.value()?) }, args))
    }

    /// A match, score or distance that a scan of `relation` could take from the index of `shape`.
    pub fn served(expr: Expr, relation: i32, shape: &Shape) -> Option<Self> {
        let call = Self::on_relation(expr, relation)?;
        // A union's branches, and a child and its parent, can have the same column in different fields.
        let Binding { fields, .. } = call.binding.unpack();
        let parts = call.document().parts();
        let is_held = |(part, &field): (&Expr, &usize)| {
            shape.fields.get(field).is_some_and(|&held| part.is_field(relation, held))
        };
        let is_same = parts.len() == fields.len() && parts.iter().zip(&fields).all(is_held);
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

    /// The index that holds the documents of `table`, which is the call's own or a child of it.
    fn index_for(&self, table: Oid) -> Option<Rc<Shape>> {
        Family::member(self.binding.origins(), table)
    }
}
