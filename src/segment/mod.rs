//! The immutable format: a set of rows, inverted, as one stream of bytes. `docs/format.md` lays it out.
//!
//! Invariant: whatever the bytes, reading them gives some answer or calls `Source::damaged`. The footer and chunks
//! carry checksums and are trusted once those match; terms and postings are checked as they are decoded.

mod block;
mod bounds;
mod builder;
mod codec;
mod codes;
mod column;
mod counts;
mod dictionary;
mod expansion;
mod fingerprint;
mod initials;
mod io;
mod keys;
mod lookup;
mod merge;
mod postings;
mod rowset;
mod term;
mod tids;
mod words;
mod writer;

pub use builder::Builder;
pub use io::{Sink, Source};
pub use keys::Condition;
pub use merge::{merge, merge_memory};
pub use rowset::RowSet;
pub(crate) use {
    block::{BLOCK, Block},
    codec::Buffer,
    expansion::Expansion,
    keys::Keys,
    lookup::distinct_terms,
    postings::Postings,
    rowset::{WINDOW, WINDOW_WORDS, count_bits, list_rows, rows_of, window_has},
    term::Listing,
    tids::TidReader,
};

use crate::pattern::Pattern;
use crate::row::{Schema, Tid};
use column::ColumnReader;
use counts::{Corrections, Totals};
use io::Input;
use serde::{Deserialize, Serialize};
use std::cell::{OnceCell, RefCell};
use std::rc::Rc;

/// A segment's footer and the chunks that have been read of it. It holds no source, so it can outlive a statement.
#[derive(Serialize, Deserialize)]
pub struct Memo {
    schema: Schema,
    rows: u32,
    terms: u64,
    /// A merge that drops rows leaves the words that only they had for the next merge to drop.
    has_stale_words: bool,
    totals: Totals,
    tids: tids::TidMap,
    lengths: Vec<column::Column>,
    columns: Vec<keys::KeyColumn>,
    dictionary: dictionary::Dictionary,
    initials: Vec<initials::Initial>,
    /// Of the dictionary's keys, drawn for the first query with typos.
    #[serde(skip)]
    sketch: OnceCell<io::Kept>,
}

impl Memo {
    /// All memos share one budget. Once it is spent, drop those that are not in use.
    pub fn budget_is_spent() -> bool {
        io::budget_is_spent()
    }
}

#[derive(Clone)]
pub struct Segment {
    input: Rc<Input>,
    memo: Rc<Memo>,
    dead: Option<Rc<Dead>>,
    found: Rc<RefCell<Option<LastFound>>>,
}

type LastFound = (Rc<Pattern>, Vec<Expansion>);

struct Dead {
    rows: Rc<RowSet>,
    count: u32,
    corrections: Option<(Input, Corrections)>,
    /// Counted on first use, if there are no corrections.
    totals: OnceCell<Totals>,
    live: OnceCell<Rc<RowSet>>,
}

impl Segment {
    pub fn open(source: Rc<dyn Source>) -> Self {
        let input = Rc::new(Input::new(source));
        Self { memo: Rc::new(input.footer()), input, dead: None, found: Rc::default() }
    }

    /// `memo` must be that of the same bytes.
    pub fn reopen(source: Rc<dyn Source>, memo: Rc<Memo>) -> Self {
        Self { input: Rc::new(Input::new(source)), memo, dead: None, found: Rc::default() }
    }

    pub fn memo(&self) -> Rc<Memo> {
        self.memo.clone()
    }

    pub fn with_dead(self, rows: Rc<RowSet>) -> Self {
        let (count, (totals, live)) = (rows.count(), Default::default());
        Self { dead: (count > 0).then(|| Rc::new(Dead { rows, count, corrections: None, totals, live })), ..self }
    }

    /// They must have been written for the same dead rows.
    pub fn with_corrections(self, source: Rc<dyn Source>) -> Self {
        let dead = self.dead.as_ref().map(|dead| {
            let (input, (totals, live)) = (Input::new(source), Default::default());
            let corrections = input.footer();
            Rc::new(Dead {
                rows: dead.rows.clone(),
                count: dead.count,
                corrections: Some((input, corrections)),
                totals,
                live,
            })
        });
        Self { dead, ..self }
    }

    fn keeping_nothing(&self) -> Self {
        Self { input: Rc::new(self.input.keeping_nothing()), ..self.clone() }
    }

    pub fn schema(&self) -> Schema {
        self.memo.schema
    }

    /// Dead ones included.
    #[inline]
    pub fn rows(&self) -> u32 {
        self.memo.rows
    }

    pub fn live_rows(&self) -> u32 {
        self.rows() - self.dead.as_ref().map_or(0, |dead| dead.count)
    }

    /// In all fields, dead rows included.
    pub fn words(&self) -> u64 {
        self.memo.totals.words.iter().sum()
    }

    /// Gives each live row with its TID, in order.
    pub fn for_each_tid(&self, mut each: impl FnMut(u32, Tid)) {
        self.keeping_nothing().live_tids().for_each(|(row, tid)| each(row, tid));
    }

    fn live_tids(&self) -> impl Iterator<Item = (u32, Tid)> {
        (0..).zip(self.memo.tids.iter(&self.input)).filter(|&(row, _)| self.is_live(row))
    }

    pub(crate) fn is_live(&self, row: u32) -> bool {
        self.dead.as_ref().is_none_or(|dead| !dead.rows.contains(row))
    }

    /// `None` if all rows are.
    pub(crate) fn live(&self) -> Option<&Rc<RowSet>> {
        let dead = self.dead.as_ref()?;
        Some(dead.live.get_or_init(|| {
            let mut live = RowSet::full(self.rows());
            live.subtract(&dead.rows);
            Rc::new(live)
        }))
    }

    pub(crate) fn windows(&self) -> usize {
        (self.rows() as usize).div_ceil(WINDOW)
    }

    pub(crate) fn tids(&self) -> TidReader<'_> {
        self.memo.tids.reader(&self.input)
    }

    pub(crate) fn lengths(&self, field: usize) -> ColumnReader<'_> {
        self.memo.lengths[field].reader(&self.input)
    }

    /// Unwraps what was decoded from postings.
    #[inline(always)]
    pub(crate) fn need<T>(&self, decoded: Option<T>) -> T {
        self.input.need(decoded, postings::DAMAGE)
    }

    fn pivot(&self, field: usize) -> f32 {
        self.memo.totals.pivot(field)
    }

    /// No term occurs more often in a field: each word begins a few joined forms at most.
    fn most_occurrences(&self, field: usize) -> u64 {
        self.memo.totals.words[field].saturating_mul(8)
    }

    /// Checks every byte, and that the stored counts and corrections are those of the postings.
    pub fn verify(&self) {
        let (segment, all, mut reused) = (self.keeping_nothing(), RowSet::full(self.rows()), None);
        let (input, dead) = (&self.input, self.dead.as_ref());
        let corrections = dead.and_then(|dead| Some((&dead.rows, dead.corrections.as_ref()?)));
        input.verify();
        input.require(segment.count_totals(&all) == self.memo.totals, "the totals differ from the rows' lengths");
        if let Some((dead, (stored, corrections))) = corrections {
            stored.verify();
            stored.require(segment.count_totals(dead) == corrections.totals, "the corrections are for other rows");
        }
        for term in segment.all_terms() {
            let counted = segment.count_term(&term, &all, true, &mut reused);
            input.require(counted == term.counts, "a term's counts differ from its postings");
            if let Some((dead, (stored, corrections))) = corrections {
                let counted =
                    Some(segment.count_term(&term, dead, true, &mut reused)).filter(|own| own.term.rows() > 0);
                stored.require(
                    counted == corrections.get(stored, &term),
                    "a term's corrections differ from its postings",
                );
            }
        }
    }
}
