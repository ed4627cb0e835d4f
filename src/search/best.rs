//! The best hits so far.

use crate::row::Tid;
use std::cmp::Ordering;
use std::collections::BinaryHeap;

/// Hits order best first: by falling score, then by rising TID.
#[derive(Clone, Copy, Debug)]
pub struct Hit {
    pub tid: Tid,
    /// The value of the whole ranking. Equal values have equal bits.
    pub score: f64,
}

impl Ord for Hit {
    fn cmp(&self, other: &Self) -> Ordering {
        other.score.total_cmp(&self.score).then(self.tid.cmp(&other.tid))
    }
}

impl PartialOrd for Hit {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Hit {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Hit {}

#[derive(Clone)]
pub struct Best {
    pub k: usize,
    pub after: Option<Hit>,
    hits: BinaryHeap<Hit>,
    /// Kept only where a row can be offered twice.
    taken: Option<foldhash::HashSet<Tid>>,
}

impl Best {
    pub fn new(k: usize, after: Option<Hit>, may_repeat: bool) -> Self {
        Self { k, after, hits: BinaryHeap::with_capacity(k.min(1024)), taken: may_repeat.then(Default::default) }
    }

    /// The hit to beat, once there are enough.
    pub fn worst(&self) -> Option<Hit> {
        self.hits.peek().copied().filter(|_| self.hits.len() == self.k)
    }

    /// Asks for the TID only if the score is good enough.
    #[inline]
    pub fn offer(&mut self, score: f64, tid: impl FnOnce() -> Tid) {
        let worst = self.worst();
        if worst.is_some_and(|worst| score.total_cmp(&worst.score).is_lt()) {
            return;
        }
        let hit = Hit { tid: tid(), score };
        let is_between = self.after.is_none_or(|after| hit > after) && worst.is_none_or(|worst| hit < worst);
        if is_between && self.taken.as_mut().is_none_or(|taken| taken.insert(hit.tid)) {
            worst.inspect(|_| _ = self.hits.pop());
            self.hits.push(hit);
        }
    }

    pub fn into_hits(self) -> Vec<Hit> {
        let mut hits = self.hits.into_vec();
        hits.sort_unstable();
        hits
    }
}
