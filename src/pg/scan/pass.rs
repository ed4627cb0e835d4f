//! One pass of a scan, from its first row to its last or to a rescan: which rows it gives, and in what order.

use std::rc::Rc;
use std::vec::IntoIter;

use super::bitmap::Bitmap;
use super::condition::Condition;
use super::evaluator::Compiled;
use super::order::Order;
use super::ranked::Ranked;
use super::request::{Mode, Request};
use super::source::Source;
use super::table::Table;
use super::threshold::ScoreTest;
use crate::pg::expr::Expr;
use crate::pg::statement::Search;
use crate::pg::statement::call::Call;
use crate::search::{Hit, Selection};

/// So many visible rows with one key in the column that a count groups by.
pub struct Group {
    pub key: Option<Vec<u8>>,
    pub count: u64,
}

pub struct Pass {
    /// Holds every row that the pass gives.
    rows: Selection,
    /// What the index left to be checked on the table's rows.
    pub rechecks: Vec<Compiled>,
    /// The call whose score each hit carries.
    pub ranked_by: Option<Call>,
    /// A bound that the hits' scores fall towards. The first one beyond it ends the pass.
    floor: Option<ScoreTest>,
    /// Counted without fetching them.
    pub groups: IntoIter<Group>,
    /// The rows to give next.
    pub hits: IntoIter<Hit>,
    /// Has more of them. Without it, they are in the table's order.
    pub ranked: Option<Box<Ranked>>,
}

impl Pass {
    pub fn start(request: &Request, source: &Source, table: &Table, bitmap: Option<Rc<Bitmap>>) -> Self {
        let (settings, view) = (request.settings, source.view());
        source.count_scan();
        let (groups, hits) = Default::default();
        let mut pass =
            Self { rows: view.all(), rechecks: Vec::new(), ranked_by: None, floor: None, groups, hits, ranked: None };
        let order = match (settings.mode, request.key) {
            (Mode::Ranked(direction), Some(key)) => Order::of(key, direction, settings.relation, &source.shape),
            _ => None,
        };
        if let Some((mut ranking, searches)) = order.as_ref().and_then(|order| order.ranking(source)) {
            pass.ranked_by = order.and_then(|order| order.only_call().cloned());
            ranking.every_row = !pass.narrow(request, source, &searches);
            let values = request.limits.iter().map(|&limit| Some(source.evaluator.value(limit)?.value() as i64 as f64));
            let limit = values.sum::<Option<f64>>().filter(|&limit| limit > 0.0);
            pass.ranked = Some(Ranked::new(ranking, pass.rows.clone(), bitmap, settings, limit).into());
            return pass;
        }
        if let Some(bitmap) = bitmap {
            pass.rows = bitmap.select(source);
        }
        pass.narrow(request, source, &[]);
        if settings.mode.is_count() && pass.rechecks.is_empty() {
            pass.count_visible(request, source, table);
        }
        let mut hits = Vec::new();
        view.tids(&pass.rows, |tid| hits.push(Hit { tid, score: 0.0 }));
        hits.sort_by_key(|hit| hit.tid);
        Self { hits: hits.into_iter(), ..pass }
    }

    pub fn next(&mut self, source: &Source) -> Option<Hit> {
        if let Some(ranked) = self.ranked.as_mut().filter(|_| self.hits.len() == 0) {
            self.hits = ranked.next_batch(source).into_iter();
        }
        self.hits.next().filter(|hit| self.floor.as_ref().is_none_or(|test| test(hit.score)))
    }

    /// Applies the conditions, but for those that a ranking by the searches in `ranked` can see to. Returns whether one
    /// of those asks for just the rows that it matches.
    fn narrow(&mut self, request: &Request, source: &Source, ranked: &[Rc<Search>]) -> bool {
        let recognize = |&expr: &Expr| (expr, Condition::of(expr, request.settings.relation, &source.shape));
        let mut conditions: Vec<_> = request.conditions.iter().map(recognize).collect();
        conditions.sort_by_key(|(_, condition)| condition.as_ref().is_none_or(Condition::has_match));
        let mut is_matched_by_ranking = false;
        for (expr, condition) in conditions {
            if condition.as_ref().is_some_and(|condition| self.leaves_to_ranking(condition, source, ranked)) {
                is_matched_by_ranking = true;
                continue;
            }
            let mut recheck = Some(expr);
            if let Some(condition) = condition
                && let Some(answer) = condition.answer(&self.rows, source)
            {
                (self.rows, recheck) = (answer.rows, answer.has_nulls.then(|| condition.recheck(expr)));
            }
            self.rechecks.extend(recheck.map(|recheck| source.evaluator.compile(recheck)));
        }
        is_matched_by_ranking
    }

    fn leaves_to_ranking(&mut self, condition: &Condition, source: &Source, ranked: &[Rc<Search>]) -> bool {
        match condition {
            Condition::Match { call, is_negated: false } if !ranked.is_empty() => {
                source.evaluator.search(call).is_some_and(|search| {
                    ranked.iter().all(|scored| Rc::ptr_eq(scored, &search)) && !search.matches_empty()
                })
            }
            Condition::Threshold(threshold) if self.floor.is_none() => {
                let is_on_hits = self.ranked_by.as_ref().is_some_and(|call| call.scores_like(&threshold.call));
                self.floor = is_on_hits.then(|| threshold.test(source)).filter(|test| !test(0.0));
                self.floor.is_some()
            }
            _ => false,
        }
    }

    /// Counts the rows on pages that everyone sees, and leaves the others to be fetched.
    fn count_visible(&mut self, request: &Request, source: &Source, table: &Table) {
        let column = request.key.map(|key| source.shape.filter_number(key, request.settings.relation));
        let doubtful = source.view().select_tids(&table.doubtful_pages());
        // Asked after reading the map: VACUUM counts up before it marks a page visible.
        if source.was_vacuumed() {
            return;
        }
        let (mut visible, mut groups) = (self.rows.clone(), Vec::new());
        visible.subtract(&doubtful);
        self.rows.intersect(&doubtful);
        let mut add = |key: Option<&[u8]>, count| groups.push(Group { key: key.map(<[u8]>::to_vec), count });
        match column {
            Some(column) => source.view().facets(column.expect("the planner found the column"), &visible, add),
            None => add(None, visible.count()),
        }
        self.groups = groups.into_iter();
    }
}
