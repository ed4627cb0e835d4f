//! The texts in a value of a searchable type.

use pgrx::pg_sys::{self, Datum, JsonbIteratorToken, Oid};

use super::datum::{Detoasted, each_element};
use super::to_utf8;
use crate::pg::error::Error;
use crate::row::MAX_VALUES;

/// How a type holds text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TextKind {
    is_json: bool,
    /// Above 1 only for an array of a domain over an array.
    array_depth: u32,
}

impl TextKind {
    pub const TEXT: Self = Self { is_json: false, array_depth: 0 };
    pub const TEXT_ARRAY: Self = Self { is_json: false, array_depth: 1 };

    /// `None` unless the type is `text`, stored like it (`varchar`, `char`, `citext`), `jsonb`, or a domain or array
    /// of those.
    pub fn of(mut type_id: Oid) -> Option<Self> {
        let mut array_depth = 0;
        // SAFETY: catalog lookups.
        unsafe {
            while type_id != pg_sys::TEXTOID {
                type_id = pg_sys::getBaseType(type_id);
                let element = pg_sys::get_element_type(type_id);
                if element == pg_sys::InvalidOid {
                    let is_json = type_id == pg_sys::JSONBOID;
                    let is_text = type_id == pg_sys::BPCHAROID || pg_sys::IsBinaryCoercible(type_id, pg_sys::TEXTOID);
                    return (is_json || is_text).then_some(Self { is_json, array_depth });
                }
                (type_id, array_depth) = (element, array_depth + 1);
            }
        }
        Some(Self { is_json: false, array_depth })
    }

    /// Visits each text in order, as UTF-8: the value itself, an array's elements, or JSON's strings but not its keys.
    ///
    /// # Safety
    /// `value` is not NULL, and its type is of this kind.
    pub unsafe fn each_value(self, value: Datum, mut visit: impl FnMut(&str)) {
        let mut count = 0;
        let mut counted = |text: &str| {
            count += 1;
            if count > MAX_VALUES {
                too_many_values().raise();
            }
            visit(text);
        };
        // SAFETY: the caller's promise.
        unsafe { self.walk(value, &mut counted) }
    }

    unsafe fn walk(self, value: Datum, visit: &mut dyn FnMut(&str)) {
        // SAFETY: the kind says what the value is.
        unsafe {
            if let Some(array_depth) = self.array_depth.checked_sub(1) {
                let inner = Self { array_depth, ..self };
                each_element(value, |element| element.into_iter().for_each(|element| inner.walk(element, visit)));
            } else if self.is_json {
                each_json_string(value, visit);
            } else {
                visit(&to_utf8(Detoasted::packed(value).bytes()));
            }
        }
    }
}

fn too_many_values() -> Error {
    Error::new(pgrx::PgSqlErrorCode::ERRCODE_PROGRAM_LIMIT_EXCEEDED, "a document has too many texts in one column")
        .detail(format!("An array or JSON value can have at most {MAX_VALUES}."))
        .hint("Join them into one text, as array_to_string does.")
}

unsafe fn each_json_string(json: Datum, visit: &mut dyn FnMut(&str)) {
    // SAFETY: strings point into the value, which outlives the loop; the iterator frees itself on reaching the end.
    unsafe {
        let json = Detoasted::aligned(json);
        let mut iterator = pg_sys::JsonbIteratorInit(&raw mut (*json.as_ptr::<pg_sys::Jsonb>()).root);
        let mut item = pg_sys::JsonbValue::default();
        loop {
            crate::interrupt::check();
            match pg_sys::JsonbIteratorNext(&mut iterator, &mut item, false) {
                JsonbIteratorToken::WJB_DONE => return,
                JsonbIteratorToken::WJB_VALUE | JsonbIteratorToken::WJB_ELEM
                    if item.type_ == pg_sys::jbvType::jbvString =>
                {
                    let string = item.val.string;
                    visit(&to_utf8(std::slice::from_raw_parts(string.val.cast(), string.len as usize)));
                }
                _ => {}
            }
        }
    }
}
