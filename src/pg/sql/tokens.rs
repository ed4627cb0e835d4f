//! `bm25_tokens`: shows what the analyser makes of a text.

use pgrx::Internal;
use pgrx::prelude::*;

use crate::pg::column::{from_utf8, to_utf8};
use crate::pg::options::language_named;
use crate::text::Analyzer;

/// Returns a `text[]` in the server's encoding, for which pgrx has no type.
#[pg_extern]
fn bm25_tokens(text: &[u8], language: &[u8], keep_accents: bool) -> Internal {
    let language = language_named(&to_utf8(language)).unwrap_or_else(|error| error.raise());
    let analyzer = Analyzer { language, keep_accents };
    // SAFETY: the array is of text, which is laid out as the bytea that each term is made into, and copies it.
    unsafe {
        let context = pg_sys::CurrentMemoryContext;
        let terms = pg_sys::initArrayResult(pg_sys::TEXTOID, context, false);
        analyzer.split(&to_utf8(text), |word| {
            let term = from_utf8(&analyzer.term(word.text)).as_ref().into_datum().expect("bytes are not NULL");
            pg_sys::accumArrayResult(terms, term, false, pg_sys::TEXTOID, context);
            pg_sys::pfree(term.cast_mut_ptr());
        });
        Some(pg_sys::makeArrayResult(terms, context)).into()
    }
}
