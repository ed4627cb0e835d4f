//! Only a limit can refuse what is typed into a search box, and the query can highlight that same text.

#![no_main]

use bm25::query::{Expr, Query, QueryError};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Some((&setting, text)) = bytes.split_first() else { return };
    let text = String::from_utf8_lossy(text).replace('\0', " ");
    let (match_all, typos) = (setting & 1 == 1, i32::from(setting >> 1) % 3);
    let query = Query::new(Expr::Parse { text: text.clone(), match_all, typos });
    match query.and_then(|query| bm25_fuzz::check_compiled(&query)) {
        Ok(pattern) => _ = bm25_fuzz::check_marked(bm25_fuzz::ANALYZER, &pattern, &text),
        Err(error) => assert!(matches!(error, QueryError::TooDeep | QueryError::TooLarge), "{error:?}"),
    }
});
