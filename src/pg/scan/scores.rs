//! The scores that a scan hands to the expressions above it.

use std::rc::Rc;

use foldhash::HashMap;

use super::source::Source;
use crate::pg::statement::call::Call;
use crate::pg::statement::heap::ranges_of;
use crate::row::Tid;
use crate::score::Scorer;
use crate::search::Hit;

/// Rows are scored ahead in ever larger groups, as each visit to the index looks the query's words up again.
const FIRST_GROUP: usize = 64;
const GROWTH: usize = 8;
const LARGEST_GROUP: usize = 1 << 16;

/// One call's scores in one pass of a scan.
pub enum Scores {
    /// The ranking's own.
    OfHits,
    FromIndex {
        scorer: Rc<Scorer>,
        known: HashMap<Tid, f64>,
        group: usize,
    },
    /// The index cannot tell, so the function is called.
    FromText,
}

impl Scores {
    pub fn new(call: &Call, source: &Source) -> Self {
        match source.evaluator.briefly(|| source.evaluator.scorer(call)) {
            (search, scorer) if source.serves(&search) => {
                Self::FromIndex { scorer, known: HashMap::default(), group: FIRST_GROUP }
            }
            _ => Self::FromText,
        }
    }

    /// `None` if the function must be called.
    pub fn of(&mut self, hit: Hit, upcoming: &[Hit], source: &Source) -> Option<f64> {
        match self {
            Self::OfHits => Some(hit.score),
            Self::FromText => None,
            Self::FromIndex { scorer, known, group } => {
                if !known.contains_key(&hit.tid) {
                    let tids: Vec<_> = [hit].iter().chain(upcoming).take(*group).map(|hit| hit.tid).collect();
                    (*known, *group) =
                        (tids.iter().map(|&tid| (tid, 0.0)).collect(), LARGEST_GROUP.min(*group * GROWTH));
                    let rows = source.view().select_tids(&ranges_of(tids));
                    source.search(|view, recheck| {
                        view.scores(scorer, &rows, recheck, |tid, score| _ = known.insert(tid, score))
                    });
                }
                Some(known[&hit.tid])
            }
        }
    }
}
