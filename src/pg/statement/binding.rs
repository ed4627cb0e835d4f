//! What the planner found out about a call's document, carried to the executor as a hidden last argument.
//!
//! SQL cannot forge one: the functions do not declare the argument, and its type accepts no input.

use std::cell::Cell;
use std::ffi::CStr;

use itertools::{Either, Itertools};
use pgrx::pg_sys::{self, Datum, Oid};
use pgrx::varlena_to_byte_slice;
use smallvec::SmallVec;

use crate::pg::expr::Expr;
use crate::pg::extension;
use crate::pg::remembered::Remembered;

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
    /// The index field for each part of the document, in the first origin's index.
    pub fields: Vec<usize>,
    /// The same for each further origin.
    pub branches: Vec<Vec<usize>>,
    /// The same for each index that a query not yet known might name.
    pub alternatives: Vec<(Oid, Vec<usize>)>,
}

thread_local! {
    /// The type of bindings, as last seen by the planner. Its OID changes only if the extension is made again.
    static BINDING_TYPE: Cell<Oid> = const { Cell::new(pg_sys::InvalidOid) };
    static FUNCTIONS: &'static Remembered<Oid, (Kind, Oid)> = Remembered::leaked();
}

/// What one of our functions is. Must be called before a binding is made or recognised, as it finds their type.
pub fn identify(function: Oid) -> Kind {
    // SAFETY: catalog lookups of a function that exists, and of a type by name and schema.
    let (kind, binding_type) = FUNCTIONS.with(|functions| *functions).get(function, || unsafe {
        let kind = match CStr::from_ptr(pg_sys::get_func_name(function)).to_bytes() {
            b"bm25_match" => Kind::Match,
            b"bm25_score" => Kind::Score,
            b"bm25_distance" => Kind::Distance,
            _ => Kind::Other,
        };
        (kind, extension::type_in(pg_sys::get_func_namespace(function), c"bm25binding"))
    });
    BINDING_TYPE.set(binding_type);
    kind
}

impl Binding {
    pub fn each_origins_fields(&self) -> impl Iterator<Item = &Vec<usize>> {
        [&self.fields].into_iter().chain(&self.branches)
    }

    pub fn to_expr(&self, kind: Kind) -> Expr {
        let mut words = SmallVec::<[u32; 16]>::new();
        words.extend([kind as u32, self.origins.len() as u32]);
        for origin in &self.origins {
            words.extend([
                origin.table.to_u32(),
                origin.role.to_u32(),
                origin.with_children.into(),
                origin.index.to_u32(),
            ]);
        }
        let alternatives = self.alternatives.iter().map(|(index, fields)| (index.to_u32(), fields));
        for (index, fields) in self.each_origins_fields().map(|fields| (0, fields)).chain(alternatives) {
            words.extend([index, fields.len() as u32]);
            words.extend(fields.iter().map(|&field| field as u32));
        }
        Expr::of_bytes(BINDING_TYPE.get(), bytemuck::cast_slice(&words))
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

    /// `None` unless `expr` is a binding.
    pub fn of(expr: Expr) -> Option<Self> {
        expr.get::<pg_sys::Const>().filter(|constant| constant.consttype == BINDING_TYPE.get())?;
        // SAFETY: only `to_expr` makes values of this type.
        Some(unsafe { Self::new(expr.value()?) })
    }

    pub fn kind(self) -> Kind {
        [Kind::Match, Kind::Score, Kind::Distance, Kind::Other][self.word(0) as usize]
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

    /// The index field for each part of the document.
    pub fn fields(self) -> impl ExactSizeIterator<Item = usize> {
        self.lists().next().expect("a binding has a list of fields").1
    }

    pub fn unpack(self) -> Binding {
        let (branches, alternatives) = self.lists().skip(1).partition_map(|(index, fields)| match index {
            pg_sys::InvalidOid => Either::Left(fields.collect()),
            _ => Either::Right((index, fields.collect())),
        });
        Binding { origins: self.origins().collect(), fields: self.fields().collect(), branches, alternatives }
    }

    /// The lists of fields after the origins, each with its index if it is an alternative.
    fn lists(self) -> impl Iterator<Item = (Oid, impl ExactSizeIterator<Item = usize>)> {
        let end_of = move |start: usize| start + 2 + self.word(start + 1) as usize;
        let next = move |&start: &usize| Some(end_of(start)).filter(|end| end * size_of::<u32>() < self.0.len());
        std::iter::successors(Some(2 + 4 * self.word(1) as usize), next).map(move |start| {
            (self.word(start).into(), (start + 2..end_of(start)).map(move |at| self.word(at) as usize))
        })
    }

    fn word(self, number: usize) -> u32 {
        u32::from_ne_bytes(self.0.as_chunks().0[number])
    }
}
