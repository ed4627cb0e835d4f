//! Whatever is accepted as a `bm25query` round-trips in both forms, and compiles or is refused.

#![no_main]

use bm25::query::Query;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    for query in [Query::from_bytes(bytes), String::from_utf8_lossy(bytes).parse()].into_iter().flatten() {
        assert_eq!(Query::from_bytes(&query.to_bytes()).as_ref(), Ok(&query));
        assert_eq!(query.to_string().parse().as_ref(), Ok(&query));
        _ = bm25_fuzz::check_compiled(&query);
    }
});
