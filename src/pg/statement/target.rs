//! Settles which indexes and fields a search reads: those that its call was bound to, or those that its query names.

use std::ffi::CString;
use std::ptr;
use std::rc::Rc;

use pgrx::PgSqlErrorCode;
use pgrx::pg_sys::{self, Oid};

use super::binding::{Binding, Origin};
use super::document::Parts;
use super::shape::{Shape, shape_of};
use crate::pg::catalog::{READ_LOCK, relation_name, require_select};
use crate::pg::column::from_utf8;
use crate::pg::error::Error;
use crate::pg::expr::items;

/// The indexes and fields that a search comes to, once the query has had its say.
pub(super) struct Target {
    pub binding: Binding,
    pub reads_its_fields: bool,
}

impl Target {
    pub fn resolve(binding: Binding, index_name: Option<&str>, parts: Parts) -> Self {
        let Some(name) = index_name else {
            if binding.origins.first().is_none_or(|origin| origin.index == pg_sys::InvalidOid) {
                no_index().raise();
            }
            return Self { binding, reads_its_fields: true };
        };
        let Binding { origins, alternatives, .. } = binding;
        let shape = find_index(name, origins.first().map(|origin| origin.table));
        let elsewhere =
            Origin { table: shape.table, role: pg_sys::InvalidOid, with_children: true, index: shape.index };
        let known = alternatives.into_iter().find(|(index, _)| *index == shape.index).map(|(_, fields)| fields);
        let own = origins.iter().find(|origin| origin.table == shape.table);
        let mut origin = Origin { index: shape.index, ..*own.unwrap_or(&elsewhere) };
        // A view lends its owner's rights only for the columns that it shows.
        origin.role = if known.is_some() { origin.role } else { pg_sys::InvalidOid };
        require_select(origin.table, origin.role);
        let reads_its_fields = known.is_some();
        let fields = known.unwrap_or_else(|| leading_fields(&shape, parts));
        Self { binding: Binding { origins: vec![origin], fields, ..Binding::default() }, reads_its_fields }
    }
}

pub fn no_index() -> Error {
    Error::new(PgSqlErrorCode::ERRCODE_UNDEFINED_OBJECT, "no bm25 index to search this document with")
        .detail("The document is not an indexed column of one table, and the query names no index.")
        .hint("Search a column after CREATE INDEX ON table USING bm25 (column), or name an index with bm25_using(query, 'index').")
}

/// Looks up a name as SQL would, but first in the schema of `table`.
pub fn find_index(name: &str, table: Option<Oid>) -> Rc<Shape> {
    let text = CString::new(from_utf8(name)).unwrap_or_default();
    // SAFETY: parses and looks up a name; a list of one name holds a string node.
    let index = unsafe {
        let names = pg_sys::textToQualifiedNameList(pg_sys::cstring_to_text(text.as_ptr()));
        let relation = pg_sys::makeRangeVarFromNameList(names);
        let beside = table.filter(|_| items::<pg_sys::Node>(names).len() == 1);
        let beside =
            beside.map(|table| pg_sys::get_relname_relid((*relation).relname, pg_sys::get_rel_namespace(table)));
        beside.filter(|&index| index != pg_sys::InvalidOid).unwrap_or_else(|| {
            let (lock, flags) = (pg_sys::NoLock as _, pg_sys::RVROption::RVR_MISSING_OK);
            pg_sys::RangeVarGetRelidExtended(relation, lock, flags, None, ptr::null_mut())
        })
    };
    let shape = shape_of(index).filter(|shape| shape.is_valid).unwrap_or_else(|| {
        Error::new(PgSqlErrorCode::ERRCODE_UNDEFINED_OBJECT, format!("there is no valid bm25 index named {name}"))
            .hint("Write the name as in SQL: in double quotes if it has capitals, and with its schema if that is not on the search path.")
            .raise()
    });
    // SAFETY: takes a lock.
    unsafe { pg_sys::LockRelationOid(shape.table, READ_LOCK) };
    shape
}

/// Texts that are not the index's own columns stand for its first ones.
fn leading_fields(shape: &Shape, parts: Parts) -> Vec<usize> {
    let count = match parts {
        Parts::Texts(count) => count,
        Parts::TableRow => shape.fields.len(),
    };
    if !(1..=shape.fields.len()).contains(&count) {
        let (name, most) = (relation_name(shape.index), shape.fields.len());
        Error::invalid_parameter(format!("a document for index {name} must have between 1 and {most} fields")).raise();
    }
    (0..count).collect()
}
