//! The stop words and synonyms of an index, cached in each backend.
//!
//! `bm25_synonyms` is treated as a catalog: it is read as last committed, and its triggers send an invalidation. That
//! reaches other sessions at commit, standbys through the commit record, and this session again on rollback.

use std::cell::{Cell, RefCell};
use std::ffi::CStr;
use std::ptr;
use std::rc::Rc;

use pgrx::pg_sys::{Datum, Oid};
use pgrx::prelude::*;
use pgrx::{PgRelation, PgSqlErrorCode};

use super::column::TextKind;
use super::error::Error;
use super::extension;
use super::options::Options;
use crate::query::Vocabulary;
use crate::text::Analyzer;

const MOST_CACHED: usize = 64;

struct Cached {
    analyzer: Analyzer,
    stop_words: Option<Vec<String>>,
    /// The name of the synonyms, and `EDITS` from before they were read.
    synonyms: Option<(String, u64)>,
    vocabulary: Rc<Vocabulary>,
}

thread_local! {
    static CACHE: RefCell<Vec<Cached>> = const { RefCell::new(Vec::new()) };
    /// The table that was last read, once the callback is registered.
    static TABLE: Cell<Option<Oid>> = const { Cell::new(None) };
    static EDITS: Cell<u64> = const { Cell::new(0) };
}

pub fn vocabulary(options: &Options, analyzer: Analyzer) -> Rc<Vocabulary> {
    if options.synonyms.is_some() {
        // SAFETY: allowed wherever a lock may be taken. A transaction that holds its locks already would miss edits.
        unsafe { pg_sys::AcceptInvalidationMessages() };
    }
    let edits = EDITS.get();
    let is_wanted = |cached: &&Cached| {
        (cached.analyzer, &cached.stop_words) == (analyzer, &options.stopwords)
            && cached.synonyms.as_ref().map(|(name, seen)| (name, *seen)) == options.synonyms.as_ref().zip(Some(edits))
    };
    if let Some(known) = CACHE.with_borrow(|cache| Some(cache.iter().find(is_wanted)?.vocabulary.clone())) {
        return known;
    }
    let mut vocabulary = match &options.stopwords {
        Some(words) => Vocabulary::with_stop_words(analyzer, words.iter().map(String::as_str)),
        None => Vocabulary::standard(analyzer),
    };
    if let Some(name) = &options.synonyms {
        each_group(name, |words| vocabulary.add_synonyms(words.iter().map(String::as_str)));
    }
    let vocabulary = Rc::new(vocabulary);
    CACHE.with_borrow_mut(|cache| {
        cache.retain(|cached| cached.synonyms.as_ref().is_none_or(|(_, seen)| *seen == edits));
        cache.truncate(MOST_CACHED - 1);
        let (stop_words, synonyms) = (options.stopwords.clone(), options.synonyms.clone().zip(Some(edits)));
        cache.insert(0, Cached { analyzer, stop_words, synonyms, vocabulary: vocabulary.clone() });
    });
    vocabulary
}

fn each_group(name: &str, mut visit: impl FnMut(&[String])) {
    let table = open_table();
    let name_column = column(&table, c"name", pg_sys::TEXTOID);
    let words_column = column(&table, c"words", pg_sys::TEXTARRAYOID);
    // SAFETY: the table is locked, the columns' types were checked, and a row is read before the next is fetched.
    unsafe {
        // With no snapshot given, this takes a fresh one, in a way that parallel workers may too.
        let scan = pg_sys::systable_beginscan(table.as_ptr(), Oid::INVALID, false, ptr::null_mut(), 0, ptr::null_mut());
        while let Some(row) = ptr::NonNull::new(pg_sys::systable_getnext(scan)) {
            crate::interrupt::check();
            let texts = |column: i32, kind: TextKind| {
                let (mut texts, mut is_null) = (Vec::new(), false);
                let value = pg_sys::heap_getattr(row.as_ptr(), column, table.rd_att, &mut is_null);
                if !is_null {
                    kind.each_value(value, |text| texts.push(text.to_owned()));
                }
                texts
            };
            if texts(name_column, TextKind::TEXT) == [name] {
                visit(&texts(words_column, TextKind::TEXT_ARRAY));
            }
        }
        pg_sys::systable_endscan(scan);
    }
}

/// Opens the table, and from then on counts its invalidations.
fn open_table() -> PgRelation {
    // SAFETY: catalog lookups, and a callback that only counts.
    unsafe {
        let table = pg_sys::get_relname_relid(c"bm25_synonyms".as_ptr(), extension::schema());
        if pg_sys::get_rel_relkind(table) as u8 != pg_sys::RELKIND_RELATION {
            altered_table().raise();
        }
        if TABLE.replace(Some(table)).is_none() {
            pg_sys::CacheRegisterRelcacheCallback(Some(count_edit), Datum::null());
        }
        PgRelation::with_lock(table, pg_sys::AccessShareLock as _)
    }
}

fn column(table: &PgRelation, name: &CStr, type_id: Oid) -> i32 {
    // SAFETY: catalog lookups, which return zero for what does not exist.
    unsafe {
        let number = pg_sys::get_attnum(table.oid(), name.as_ptr());
        if pg_sys::get_atttype(table.oid(), number) != type_id {
            altered_table().raise();
        }
        number.into()
    }
}

fn altered_table() -> Error {
    Error::new(PgSqlErrorCode::ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE, "table \"bm25_synonyms\" has been altered")
        .hint("It must be in the extension's schema, with the columns name text and words text[].")
}

extern "C-unwind" fn count_edit(_: Datum, relation: Oid) {
    if relation == Oid::INVALID || Some(relation) == TABLE.get() {
        EDITS.set(EDITS.get() + 1);
    }
}

#[pg_trigger]
fn bm25_synonyms_changed<'a>(
    trigger: &'a PgTrigger<'a>,
) -> Result<Option<PgHeapTuple<'a, AllocatedByPostgres>>, PgTriggerError> {
    // SAFETY: the trigger's table is open.
    unsafe { pg_sys::CacheInvalidateRelcache(trigger.trigger_data().tg_relation) };
    Ok(None)
}
