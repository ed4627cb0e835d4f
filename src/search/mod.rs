//! Answers queries over an index's segments and the rows of its log.
//!
//! Invariant: every match and score is decided by `Facts::evaluate` and `Scorer::sum`, or by a bitmap that says the
//! same. Bounds and single precision only spare rows from being asked about.

mod best;
mod candidates;
mod decoded;
mod estimate;
mod judge;
mod list;
mod matching;
mod plan;
mod ranking;
mod reader;
mod scratch;
mod selection;
mod sieve;
mod signal;
mod source;
mod statistics;
#[cfg(test)]
pub(crate) mod tests;
mod top;
mod totals;
mod work;

pub use crate::segment::Condition;
pub use best::Hit;
pub use ranking::{Formula, Ranking};
pub use selection::Selection;
pub use signal::{Combine, Signal};
pub use statistics::Population;
pub use work::Work;

use crate::row::{Row, Schema, Tid};
use crate::segment::Segment;
use std::rc::Rc;

/// An index at one moment. No TID stands in it twice, dead rows aside.
pub struct View {
    pub schema: Schema,
    pub segments: Vec<Segment>,
    /// Those not yet in a segment.
    pub rows: Vec<Rc<Row>>,
}

/// Analyses a row of the table, or gives `None` if it is gone. Only a phrase in an index without positions asks.
pub type Recheck<'a> = &'a mut dyn FnMut(Tid) -> Option<Row>;
