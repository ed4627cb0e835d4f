//! A filter column: its distinct keys in order, and for each row the codes of those that it has.
//!
//! A key's code is its number plus one; 0 is NULL. A row has one entry, or in an array column several.

use super::codec::Buffer;
use super::codes::{Codes, Planes};
use super::column::Column;
use super::dictionary::{Cursor, Dictionary, DictionaryWriter};
use super::io::Output;
use super::rowset::{WINDOW_WORDS, list_rows, rows_of};
use super::{RowSet, Segment, WINDOW};
use serde::{Deserialize, Serialize};
use std::ops::{Bound, Range, RangeBounds};

type KeyTest<'a> = dyn Fn(&[u8]) -> bool + 'a;

/// Holds for a row if it holds for any of its keys. Keys order as bytes.
pub enum Condition<'a> {
    Range(Bound<Vec<u8>>, Bound<Vec<u8>>),
    In(Vec<Vec<u8>>),
    Test(Box<KeyTest<'a>>),
    /// The row has no key.
    Null,
}

impl Condition<'_> {
    pub fn holds<'k>(&self, mut keys: impl Iterator<Item = &'k [u8]>) -> bool {
        match self {
            Self::Range(low, high) => {
                let range = (low.as_ref().map(Vec::as_slice), high.as_ref().map(Vec::as_slice));
                keys.any(|key| RangeBounds::<[u8]>::contains(&range, key))
            }
            Self::In(wanted) => keys.any(|key| wanted.iter().any(|wanted| wanted == key)),
            Self::Test(test) => keys.any(test),
            Self::Null => keys.next().is_none(),
        }
    }
}

#[derive(Serialize, Deserialize)]
pub struct KeyColumn {
    pub(super) keys: Dictionary,
    pub(super) codes: Codes,
    /// The row of each entry, unless every row has just one.
    pub(super) rows: Option<Column>,
}

#[derive(Default)]
pub struct KeyColumnWriter {
    keys: DictionaryWriter,
    last_code: u32,
}

impl KeyColumnWriter {
    /// Adds a key above all so far, and returns its code.
    pub fn push(&mut self, out: &mut Output, key: &[u8]) -> u32 {
        self.keys.push(out, key, 0, 0);
        self.last_code += 1;
        self.last_code
    }

    /// `entries` gives (row, code) in order of rows, with at least one for each, and is called twice if `has_arrays`.
    pub fn finish<I>(self, out: &mut Output, has_arrays: bool, entries: impl Fn() -> I) -> KeyColumn
    where
        I: Iterator<Item = (u32, u32)>,
    {
        KeyColumn {
            keys: self.keys.finish(out),
            codes: Codes::write(out, entries().map(|(_, code)| code)),
            rows: has_arrays.then(|| Column::write(out, entries().map(|(row, _)| row))),
        }
    }
}

/// A filter column of an open segment.
pub struct Keys<'a> {
    segment: &'a Segment,
    column: &'a KeyColumn,
    cursor: Cursor<'a>,
    /// The window of codes that was read last.
    current: Option<(usize, Planes)>,
}

impl Segment {
    pub(crate) fn keys(&self, column: usize) -> Keys<'_> {
        let column = &self.memo.columns[column];
        Keys { segment: self, column, cursor: column.keys.cursor(&self.input), current: None }
    }
}

impl<'a> Keys<'a> {
    /// One more than the highest code.
    pub fn code_count(&self) -> u32 {
        self.column.keys.len() + 1
    }

    pub fn key(&mut self, code: u32) -> Option<&[u8]> {
        self.cursor.seek_number(code.checked_sub(1)?);
        Some(self.cursor.key())
    }

    /// Not for array columns.
    #[inline]
    pub fn code(&mut self, row: u32) -> u32 {
        assert!(self.column.rows.is_none(), "a row of an array column has no single key");
        let (window, codes, input) = (row as usize / WINDOW, &self.column.codes, &self.segment.input);
        self.current.take_if(|(current, _)| *current != window);
        self.current.get_or_insert_with(|| (window, codes.window(input, window))).1.get(row)
    }

    /// Each row with each of its codes, dead rows too.
    pub fn entries(&self) -> impl Iterator<Item = (u32, u32)> + use<'a> {
        let input = &*self.segment.input;
        let mut rows = self.column.rows.as_ref().map(|rows| rows.reader(input));
        let codes = (0..).zip(self.column.codes.iter(input));
        codes.map(move |(entry, code)| (rows.as_mut().map_or(entry, |rows| rows.get(entry)), code))
    }

    /// How many of these rows have each code.
    pub fn histogram(&self, rows: &RowSet) -> Vec<u32> {
        let mut counts = vec![0; self.code_count() as usize];
        if self.column.rows.is_some() {
            self.entries().for_each(|(row, code)| counts[code as usize] += u32::from(rows.contains(row)));
        } else {
            /// Reading all of a window's codes costs as much as looking up so many.
            const MANY: usize = WINDOW / 24;
            let mut listed = Buffer::default();
            for (window, planes) in self.column.codes.windows(&self.segment.input).enumerate() {
                list_rows(rows.window(window), window, &mut listed);
                let all = (listed.len() > MANY).then(|| planes.all());
                let code = |row: u32| all.as_ref().map_or_else(|| planes.get(row), |all| all[row as usize % WINDOW]);
                listed.iter().for_each(|&row| counts[code(row) as usize] += 1);
            }
        }
        counts
    }

    /// The rows for which the condition holds, dead ones too.
    pub fn select(mut self, condition: &Condition) -> RowSet {
        let (ranges, input) = (self.ranges(condition), &*self.segment.input);
        let mut selected = RowSet::empty(self.segment.rows());
        let windows = self.column.codes.windows(input).take(if ranges.is_empty() { 0 } else { usize::MAX });
        match &self.column.rows {
            None => windows.zip(selected.windows_mut()).for_each(|(codes, words)| codes.select(&ranges, words)),
            Some(rows) => windows.enumerate().for_each(|(window, codes)| {
                let (mut entries, mut rows) = ([0; WINDOW_WORDS], rows.reader(input));
                codes.select(&ranges, &mut entries);
                rows_of(&entries, (window * WINDOW) as u32).for_each(|entry| selected.insert(rows.get(entry)));
            }),
        }
        selected
    }

    /// The codes for which the condition holds, as ranges that are sorted, apart and not empty.
    fn ranges(&mut self, condition: &Condition) -> Vec<Range<u32>> {
        let mut ranges: Vec<Range<u32>> = Vec::new();
        let mut add = |new: Range<u32>| match ranges.last_mut() {
            _ if new.is_empty() => {}
            Some(last) if last.end >= new.start => last.end = new.end,
            _ => ranges.push(new),
        };
        match condition {
            Condition::Null => add(0..1),
            Condition::Range(low, high) => {
                let [start, end] =
                    [(low, false, 1), (high, true, self.code_count())].map(|(bound, is_end, open)| match bound {
                        Bound::Included(key) => self.first_code(key, is_end),
                        Bound::Excluded(key) => self.first_code(key, !is_end),
                        Bound::Unbounded => open,
                    });
                add(start..end);
            }
            Condition::In(keys) => {
                let mut keys: Vec<&[u8]> = keys.iter().map(Vec::as_slice).collect();
                keys.sort_unstable();
                for key in keys {
                    if self.cursor.seek(key) && self.cursor.key() == key {
                        add(self.cursor.number() + 1..self.cursor.number() + 2);
                    }
                }
            }
            Condition::Test(test) => {
                while self.cursor.advance() {
                    if test(self.cursor.key()) {
                        add(self.cursor.number() + 1..self.cursor.number() + 2);
                    }
                }
            }
        }
        ranges
    }

    /// The code of the first key that is at or above `key`, or only above it.
    fn first_code(&self, key: &[u8], only_above: bool) -> u32 {
        let mut cursor = self.column.keys.cursor(&self.segment.input);
        if cursor.seek(key) {
            cursor.number() + 1 + u32::from(only_above && cursor.key() == key)
        } else {
            self.code_count()
        }
    }
}
