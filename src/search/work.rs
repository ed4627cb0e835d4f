//! Counts what searches do, for EXPLAIN.

use std::cell::Cell;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Work {
    /// Blocks of postings that the queries' terms have.
    pub blocks: u64,
    /// Times that one of them was decoded whole.
    pub blocks_decoded: u64,
    /// Rows that were evaluated exactly.
    pub rows_scored: u64,
}

thread_local! {
    static WORK: Cell<Work> = const { Cell::new(Work { blocks: 0, blocks_decoded: 0, rows_scored: 0 }) };
}

impl Work {
    /// Runs a search and adds what it did.
    pub fn measure<T>(&mut self, search: impl FnOnce() -> T) -> T {
        let outer = WORK.replace(*self);
        let result = search();
        *self = WORK.replace(outer);
        result
    }

    #[inline]
    pub(super) fn note(add: impl FnOnce(&mut Self)) {
        let mut work = WORK.get();
        add(&mut work);
        WORK.set(work);
    }
}
