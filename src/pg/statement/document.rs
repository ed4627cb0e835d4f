//! Takes the value of a document apart into its texts.

use pgrx::pg_sys::{self, Datum, Oid};
use pgrx::{PgSqlErrorCode, PgTupleDesc};
use smallvec::{SmallVec, smallvec};

use super::shape::Shape;
use crate::pg::catalog::{relation_name, translate};
use crate::pg::column::TextKind;
use crate::pg::error::Error;
use crate::pg::expr::{Expr, string};

/// What a document is made of.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Parts {
    /// So many texts: 1, or a row of them.
    Texts(usize),
    /// A table's row, of which the index's columns count.
    TableRow,
}

impl Parts {
    pub(super) fn key(self) -> [u8; 2] {
        match self {
            Self::Texts(count) => count as u16,
            Self::TableRow => u16::MAX,
        }
        .to_ne_bytes()
    }
}

#[derive(Clone, Copy)]
pub struct DocumentType {
    id: Oid,
    is_row: bool,
}

/// A value with its type.
#[derive(Clone, Copy)]
pub struct Value {
    kind: DocumentType,
    datum: Option<Datum>,
}

impl DocumentType {
    pub fn new(id: Oid) -> Self {
        // SAFETY: a catalog lookup.
        Self { id, is_row: id != pg_sys::TEXTOID && unsafe { pg_sys::type_is_rowtype(id) } }
    }

    /// # Safety
    /// `datum` is NULL or of this type, and outlives the result.
    pub unsafe fn value(self, datum: Option<Datum>) -> Value {
        Value { kind: self, datum }
    }
}

impl Value {
    pub fn parts(self) -> Parts {
        match self.record() {
            Some((_, descriptor)) if descriptor.oid() == pg_sys::RECORDOID => Parts::Texts(descriptor.len()),
            _ if self.kind.is_row => Parts::TableRow,
            _ => Parts::Texts(1),
        }
    }

    /// The value itself, the columns of a row, or what `index` holds of a table's row.
    pub fn split(self, index: &Shape) -> SmallVec<[Self; 2]> {
        let Some((header, descriptor)) = self.record() else { return smallvec![self] };
        let column = |number: usize| {
            let mut is_null = false;
            // SAFETY: the row has this column.
            let value = unsafe { pg_sys::GetAttributeByNum(header, number as i16 + 1, &mut is_null) };
            (!is_null).then_some(value)
        };
        let part = |id, datum| Self { kind: DocumentType { id, is_row: false }, datum };
        if descriptor.oid() == pg_sys::RECORDOID {
            return descriptor.iter().enumerate().map(|(number, of)| part(of.atttypid, column(number))).collect();
        }
        // SAFETY: a catalog lookup.
        let table = unsafe { pg_sys::get_typ_typrelid(descriptor.oid()) };
        let constant = |var: &pg_sys::Var| {
            let number = (var.varattno as usize).wrapping_sub(1);
            let Some(of) = descriptor.get(number).filter(|of| of.atttypid == var.vartype) else {
                let message = format!("the row lacks a column of index {}", relation_name(index.index));
                Error::new(PgSqlErrorCode::ERRCODE_DATATYPE_MISMATCH, message).raise()
            };
            let (value, length, by_value) = (column(number), of.attlen.into(), of.attbyval);
            let (datum, is_null) = (value.unwrap_or(Datum::null()), value.is_none());
            // SAFETY: the value is of the column's type.
            unsafe {
                Expr::at(pg_sys::makeConst(var.vartype, var.vartypmod, var.varcollid, length, datum, is_null, by_value))
            }
        };
        let evaluate =
            |field: Expr| translate(field, index.table, table).map(|node| node.get().map(constant)).evaluate();
        index.fields.iter().map(|&field| part(field.type_id(), evaluate(field))).collect()
    }

    /// Visits the texts of one of the values that [`Self::split`] gave.
    pub fn each_text(self, mut visit: impl FnMut(&str)) {
        let Some(datum) = self.datum else { return };
        // SAFETY: the value is of its type, and a literal of unknown type is a C string.
        unsafe {
            match TextKind::of(self.kind.id) {
                Some(kind) => kind.each_value(datum, visit),
                None if self.kind.id == pg_sys::UNKNOWNOID => visit(&string(datum.cast_mut_ptr())),
                None => not_text(self.kind.id).raise(),
            }
        }
    }

    fn record(self) -> Option<(pg_sys::HeapTupleHeader, PgTupleDesc<'static>)> {
        let datum = self.datum.filter(|_| self.kind.is_row)?;
        // SAFETY: a row begins with its type; the descriptor is released on drop.
        unsafe {
            let header: pg_sys::HeapTupleHeader = pg_sys::pg_detoast_datum(datum.cast_mut_ptr()).cast();
            let fields = (*header).t_choice.t_datum;
            Some((
                header,
                PgTupleDesc::from_pg(pg_sys::lookup_rowtype_tupdesc(fields.datum_typeid, fields.datum_typmod)),
            ))
        }
    }
}

fn not_text(type_id: Oid) -> Error {
    // SAFETY: returns a C string.
    let name = unsafe { string(pg_sys::format_type_be(type_id)) };
    Error::new(PgSqlErrorCode::ERRCODE_DATATYPE_MISMATCH, format!("cannot search a value of type {name}"))
        .hint("A document is text, varchar, citext or jsonb, an array of one, or a row of those.")
}
