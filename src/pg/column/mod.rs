//! The columns of an index: which are searched and which filter, and how values and queries reach the engine.

mod comparison;
mod datum;
mod encoding;
mod filter;
mod key;
pub mod query;
mod text;

use std::ffi::CStr;

use pgrx::pg_sys::{self, Datum, Oid};
use pgrx::{PgSqlErrorCode, PgTupleDesc};

pub use self::comparison::Quantifier;
pub use self::datum::{Detoasted, each_element};
pub use self::encoding::{from_utf8, to_utf8};
pub use self::filter::FilterColumn;
pub use self::text::TextKind;
use super::error::Error;
use crate::row::Document;

/// The engine keeps a set of fields in 32 bits. Postgres allows no more columns in an index unless it is rebuilt to.
const MOST_FIELDS: usize = 32;

pub struct TextField {
    /// The position among the index's columns, from 0.
    pub attribute: usize,
    /// The index column's name. It stays as it was when the table's column is renamed.
    pub name: String,
    pub kind: TextKind,
}

pub struct Layout {
    /// The searched columns, by field number.
    pub fields: Vec<TextField>,
    /// The filter columns, by column number.
    pub columns: Vec<FilterColumn>,
}

impl Layout {
    /// Raises an error if no column holds text, or if one is of no use.
    ///
    /// # Safety
    /// `index` is an open bm25 index, partitioned or not.
    pub unsafe fn of(index: pg_sys::Relation) -> Self {
        // SAFETY: an open index has a descriptor, and an operator family for each key column.
        let (descriptor, families) = unsafe {
            let count = (*(*index).rd_index).indnkeyatts as usize;
            (PgTupleDesc::from_pg_unchecked((*index).rd_att), std::slice::from_raw_parts((*index).rd_opfamily, count))
        };
        let mut layout = Self { fields: Vec::new(), columns: Vec::new() };
        for (attribute, (column, &family)) in descriptor.iter().zip(families).enumerate() {
            // SAFETY: a name ends with a zero byte.
            let name = to_utf8(unsafe { CStr::from_ptr(column.attname.data.as_ptr()) }.to_bytes()).into_owned();
            if let Some(kind) = TextKind::of(column.atttypid).filter(|_| !is_keyword_family(family)) {
                layout.fields.push(TextField { attribute, name, kind });
            } else {
                let filter = FilterColumn::of(attribute, column.atttypid);
                layout.columns.push(filter.unwrap_or_else(|| unsupported_type(&name, column.atttypid).raise()));
            }
        }
        if layout.fields.is_empty() {
            Error::new(PgSqlErrorCode::ERRCODE_INVALID_OBJECT_DEFINITION, "a bm25 index needs a text column to search")
                .hint("Add a column of type text, varchar, citext or jsonb, or an array of one, without bm25_keyword_ops.")
                .raise();
        }
        if layout.fields.len() > MOST_FIELDS {
            let message = format!("a bm25 index can have at most {MOST_FIELDS} text columns");
            Error::new(PgSqlErrorCode::ERRCODE_TOO_MANY_COLUMNS, message).raise();
        }
        layout
    }

    /// Replaces the contents of `document` with one row's values.
    ///
    /// # Safety
    /// `values` and `is_null` point to one entry for each column of this index, of that column's type.
    pub unsafe fn fill(&self, document: &mut Document, values: *const Datum, is_null: *const bool) {
        document.clear();
        // SAFETY: the caller's promise.
        unsafe {
            let value_at = |attribute: usize| (!*is_null.add(attribute)).then(|| *values.add(attribute));
            for (number, field) in self.fields.iter().enumerate() {
                if let Some(value) = value_at(field.attribute) {
                    field.kind.each_value(value, |text| document.push_text(number, text));
                }
            }
            for (number, column) in self.columns.iter().enumerate() {
                if let Some(value) = value_at(column.attribute) {
                    column.each_key(value, |key| document.push_key(number, key));
                }
            }
        }
    }
}

fn is_keyword_family(family: Oid) -> bool {
    // SAFETY: an index depends on its families, so the row exists; it is read before it is released.
    unsafe {
        let row = pg_sys::SearchSysCache1(pg_sys::SysCacheIdentifier::OPFAMILYOID as _, family.into());
        assert!(!row.is_null(), "cache lookup failed for operator family {family:?}");
        let form = pg_sys::heap_tuple_get_struct::<pg_sys::FormData_pg_opfamily>(row);
        let is_keyword = CStr::from_ptr((*form).opfname.data.as_ptr()) == c"bm25_keyword_ops";
        pg_sys::ReleaseSysCache(row);
        is_keyword
    }
}

fn unsupported_type(column: &str, type_id: Oid) -> Error {
    // SAFETY: returns a C string, or raises an error.
    let type_name = to_utf8(unsafe { CStr::from_ptr(pg_sys::format_type_be(type_id)) }.to_bytes());
    let hint = match type_id {
        pg_sys::JSONOID => "Cast the column to jsonb.",
        pg_sys::TSVECTOROID => "Index the text that the tsvector was made from.",
        _ => "Cast the column to text to search it, or leave it out of the index.",
    };
    Error::new(PgSqlErrorCode::ERRCODE_DATATYPE_MISMATCH, format!("a bm25 index cannot hold type {type_name}"))
        .detail(format!("Column \"{column}\" is neither text to search nor a value that filters can compare."))
        .hint(hint)
}
