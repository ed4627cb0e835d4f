//! The scores that a scan hands to the expressions above it.

use std::rc::Rc;

use foldhash::HashMap;

use super::source::Source;
use crate::pg::statement::binding::Call;
use crate::row::Tid;
use crate::score::Scorer;
use crate::search::Selection;

/// Looking up one row's score costs about as much as scoring this many in a sweep.
const SWEPT_PER_LOOKUP: f64 = 60.0;

/// One call's scores in one pass of a scan.
pub enum Scores {
    /// The ranking's own.
    OfHits,
    LookedUp {
        scorer: Rc<Scorer>,
        lookups_left: usize,
    },
    Swept(HashMap<Tid, f64>),
    /// The index cannot tell, so the function is called.
    FromText,
}

impl Scores {
    pub fn new(call: &Call, rows: &Selection, source: &Source) -> Self {
        let (search, scorer) = source.evaluator.briefly(|| source.evaluator.scorer(call));
        if !source.serves(&search) {
            return Self::FromText;
        }
        let swept = source.view().estimate(search.pattern()).min(rows.count() as f64);
        Self::LookedUp { scorer, lookups_left: (swept / SWEPT_PER_LOOKUP) as usize }
    }

    /// `tid` is among `rows`. `None` if the function must be called.
    pub fn of(&mut self, tid: Tid, ranked: f64, rows: &Selection, source: &Source) -> Option<f64> {
        match self {
            Self::OfHits => Some(ranked),
            Self::FromText => None,
            Self::Swept(scores) => Some(scores.get(&tid).copied().unwrap_or(0.0)),
            Self::LookedUp { scorer, lookups_left: 0 } => {
                let mut scores = HashMap::default();
                source.search(|view, recheck| {
                    view.scores(scorer, rows, recheck, |tid, score| _ = scores.insert(tid, score))
                });
                *self = Self::Swept(scores);
                self.of(tid, ranked, rows, source)
            }
            Self::LookedUp { scorer, lookups_left } => {
                *lookups_left -= 1;
                source.search(|view, recheck| view.score(scorer, tid, recheck))
            }
        }
    }
}
