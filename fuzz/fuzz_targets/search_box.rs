//! Only a limit can refuse what is typed into a search box.

#![no_main]

use bm25::query::{Expr, Query, QueryError};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Some((&setting, text)) = bytes.split_first() else { return };
    let text = String::from_utf8_lossy(text).replace('\0', " ");
    let query = Query::new(Expr::Parse { text, match_all: setting & 1 == 1, typos: i32::from(setting >> 1) % 3 });
    let outcome = query.and_then(|query| bm25_fuzz::check_compiled(&query));
    assert!(matches!(outcome, Ok(()) | Err(QueryError::TooDeep | QueryError::TooLarge)), "{outcome:?}");
});
