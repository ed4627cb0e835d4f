//! Sets of a view's rows, and the ways to make and read one that need no text.

use super::{Condition, View};
use crate::row::{Row, Tid};
use crate::segment::{RowSet, Segment};
use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::rc::Rc;

/// It never holds a dead row, and means something only to the view that made it.
#[derive(Clone)]
pub struct Selection {
    /// One for each segment, then one for the log.
    parts: Vec<Part>,
}

#[derive(Clone)]
struct Part {
    len: u32,
    /// `None` is all of them.
    rows: Option<Rc<RowSet>>,
}

impl Part {
    fn rows_mut(&mut self) -> &mut RowSet {
        Rc::make_mut(self.rows.get_or_insert_with(|| Rc::new(RowSet::full(self.len))))
    }
}

impl Selection {
    pub fn count(&self) -> u64 {
        self.parts.iter().map(|part| u64::from(part.rows.as_ref().map_or(part.len, |rows| rows.count()))).sum()
    }

    pub fn intersect(&mut self, other: &Self) {
        for (part, other) in self.parts.iter_mut().zip(&other.parts) {
            match &other.rows {
                Some(rows) if part.rows.is_some() => part.rows_mut().intersect(rows),
                Some(rows) => part.rows = Some(rows.clone()),
                None => {}
            }
        }
    }

    pub fn union(&mut self, other: &Self) {
        for (part, other) in self.parts.iter_mut().zip(&other.parts) {
            match &other.rows {
                Some(rows) if part.rows.is_some() => part.rows_mut().unite(rows),
                _ => part.rows = None,
            }
        }
    }

    pub fn subtract(&mut self, other: &Self) {
        for (part, other) in self.parts.iter_mut().zip(&other.parts) {
            match &other.rows {
                Some(rows) => part.rows_mut().subtract(rows),
                None => part.rows = Some(Rc::new(RowSet::empty(part.len))),
            }
        }
    }
}

impl View {
    pub fn all(&self) -> Selection {
        let segments = self.segments.iter().map(|own| Part { len: own.rows(), rows: own.live().cloned() });
        Selection { parts: segments.chain([Part { len: self.rows.len() as u32, rows: None }]).collect() }
    }

    /// The rows whose filter column meets the condition.
    pub fn filter(&self, column: usize, condition: &Condition) -> Selection {
        let in_segment = |segment: &Segment, _: Option<&RowSet>| segment.keys(column).select(condition);
        self.select(&self.all(), in_segment, |row| condition.holds(row.keys_of(column)))
    }

    /// The ranges must be sorted and apart.
    pub fn select_tids(&self, ranges: &[RangeInclusive<Tid>]) -> Selection {
        let in_segment = |segment: &Segment, _: Option<&RowSet>| {
            let (mut rows, mut tids) = (RowSet::empty(segment.rows()), segment.tids());
            for range in ranges {
                crate::interrupt::check();
                let first = tids.row(*range.start());
                let last = if range.start() == range.end() { first } else { tids.row(*range.end()) };
                rows.insert_range(first.unwrap_or_else(|next| next)..last.map_or_else(|next| next, |row| row + 1));
            }
            rows
        };
        self.select(&self.all(), in_segment, |row| {
            let next = ranges.partition_point(|range| *range.end() < row.tid());
            ranges.get(next).is_some_and(|range| range.contains(&row.tid()))
        })
    }

    /// Gives the TIDs in order within each segment, and in no order overall.
    pub fn tids(&self, selection: &Selection, mut each: impl FnMut(Tid)) {
        for (segment, rows) in self.segments_in(selection) {
            match rows {
                Some(rows) => {
                    let mut tids = segment.tids();
                    rows.iter().for_each(|row| each(tids.tid(row)));
                }
                None => segment.for_each_tid(|_, tid| each(tid)),
            }
        }
        self.rows_in(selection).for_each(|row| each(row.tid()));
    }

    /// Gives each key of a filter column once, NULL first, with the number of these rows that have it.
    pub fn facets(&self, column: usize, selection: &Selection, mut each: impl FnMut(Option<&[u8]>, u64)) {
        let mut counts = BTreeMap::<Option<Vec<u8>>, u64>::new();
        let mut add = |key: Option<&[u8]>, count| *counts.entry(key.map(<[u8]>::to_vec)).or_default() += count;
        for (segment, rows) in self.segments_in(selection) {
            let mut keys = segment.keys(column);
            let histogram = match rows {
                Some(rows) => keys.histogram(rows),
                None => keys.histogram(&RowSet::full(segment.rows())),
            };
            let found = (0..).zip(histogram).filter(|&(_, count)| count > 0);
            found.for_each(|(code, count)| add(keys.key(code), u64::from(count)));
        }
        for row in self.rows_in(selection) {
            let mut keys: Vec<_> = row.keys_of(column).map(Some).collect();
            keys.sort_unstable();
            keys.dedup();
            keys.resize(keys.len().max(1), None);
            keys.into_iter().for_each(|key| add(key, 1));
        }
        counts.iter().for_each(|(key, &count)| each(key.as_deref(), count));
    }

    /// Each segment with its selected rows; `None` is all of them.
    pub(super) fn segments_in<'a>(
        &'a self,
        selection: &'a Selection,
    ) -> impl Iterator<Item = (&'a Segment, Option<&'a RowSet>)> {
        self.segments.iter().zip(selection.parts.iter().map(|part| part.rows.as_deref()))
    }

    pub(super) fn rows_in<'a>(&'a self, selection: &'a Selection) -> impl Iterator<Item = &'a Row> {
        let chosen = selection.parts[self.segments.len()].rows.as_ref();
        let rows = (0..).zip(&self.rows).filter(move |&(at, _)| chosen.is_none_or(|chosen| chosen.contains(at)));
        rows.map(|(_, row)| &**row)
    }

    /// The rows of `within` that these functions pick. `in_segment` is told which rows matter, and may pick others.
    pub(super) fn select(
        &self,
        within: &Selection,
        mut in_segment: impl FnMut(&Segment, Option<&RowSet>) -> RowSet,
        mut in_log: impl FnMut(&Row) -> bool,
    ) -> Selection {
        let mut logged = RowSet::empty(self.rows.len() as u32);
        (0..).zip(&self.rows).filter(|(_, row)| in_log(row)).for_each(|(at, _)| logged.insert(at));
        let picked = self.segments_in(within).map(|(segment, rows)| in_segment(segment, rows)).chain([logged]);
        let parts = picked.zip(&within.parts).map(|(rows, part)| Part { len: part.len, rows: Some(Rc::new(rows)) });
        let mut selection = Selection { parts: parts.collect() };
        selection.intersect(within);
        selection
    }
}
