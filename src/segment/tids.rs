//! The map between a segment's rows and their TIDs. Rows are numbered in TID order.

use super::io::{Chunk, Input, Output};
use crate::bytes::set_bits;
use crate::row::Tid;
use crate::simd::select;
use serde::{Deserialize, Serialize};
use std::ops::Range;
use std::rc::Rc;

/// A group covers this many neighbouring TIDs, so most heap pages need one.
const GROUP: u64 = 64;
/// Their rows can be numbered in 16 bits.
const GROUPS_IN_CHUNK: usize = 512;

#[derive(Default, Serialize, Deserialize)]
pub struct TidMap {
    parts: Vec<Part>,
}

/// Three arrays with an entry for each group: its first row and its first possible TID, both counted from the chunk's,
/// and which of its TIDs are rows.
#[derive(Serialize, Deserialize)]
struct Part {
    chunk: Chunk,
    groups: usize,
    rows: Range<u32>,
    first_tid: Tid,
}

impl Part {
    fn read(&self, input: &Input) -> Groups {
        Groups {
            bytes: input.chunk(&self.chunk),
            len: self.groups,
            rows: self.rows.clone(),
            first_start: self.first_tid / GROUP * GROUP,
        }
    }
}

impl TidMap {
    /// The TIDs must be rising.
    pub fn write(out: &mut Output, tids: impl Iterator<Item = Tid>) -> Self {
        let (mut tids, mut parts) = ((0u32..).zip(tids).peekable(), Vec::new());
        while let Some(&(first_row, first_tid)) = tids.peek() {
            let mut groups = Vec::new();
            while groups.len() < GROUPS_IN_CHUNK
                && let Some(&(row, tid)) = tids.peek()
                && let Ok(start) = u32::try_from(tid / GROUP - first_tid / GROUP)
            {
                let members = std::iter::from_fn(|| tids.next_if(|(_, next)| next / GROUP == tid / GROUP));
                let mask = members.fold(0u64, |mask, (_, tid)| {
                    assert!(mask >> (tid % GROUP) == 0, "TID {tid} is indexed twice");
                    mask | 1 << (tid % GROUP)
                });
                groups.push(((row - first_row) as u16, start, mask));
            }
            let chunk = out.chunk(|out| {
                out.extend(groups.iter().flat_map(|group| group.0.to_le_bytes()));
                out.extend(groups.iter().flat_map(|group| group.1.to_le_bytes()));
                out.extend(groups.iter().flat_map(|group| group.2.to_le_bytes()));
            });
            let rows = first_row..first_row + groups.iter().map(|group| group.2.count_ones()).sum::<u32>();
            parts.push(Part { chunk, groups: groups.len(), rows, first_tid });
        }
        Self { parts }
    }

    pub fn reader<'a>(&'a self, input: &'a Input) -> TidReader<'a> {
        TidReader { parts: &self.parts, input, current: None }
    }

    /// The TID of each row, in order.
    pub fn iter<'a>(&'a self, input: &'a Input) -> impl Iterator<Item = Tid> {
        self.parts.iter().flat_map(|part| {
            crate::interrupt::check();
            let groups = part.read(input);
            let groups = (0..part.groups).map(move |at| groups.get(at));
            groups.flat_map(|(_, start, mask)| set_bits(mask).map(move |bit| start + bit as u64))
        })
    }
}

struct Groups {
    bytes: Rc<Vec<u8>>,
    len: usize,
    rows: Range<u32>,
    first_start: Tid,
}

impl Groups {
    #[inline]
    fn first_row(&self, at: usize) -> u32 {
        self.rows.start + u32::from(u16::from_le_bytes(self.bytes.as_chunks().0[at]))
    }

    /// The last group that does not start after the row. Pages hold about as many rows each, so it guesses well.
    #[inline]
    fn holder(&self, row: u32) -> usize {
        let share = (row - self.rows.start) as f32 / self.rows.len() as f32;
        let mut at = ((share * self.len as f32) as usize).min(self.len - 1);
        while self.first_row(at) > row {
            at -= 1;
        }
        while at + 1 < self.len && self.first_row(at + 1) <= row {
            at += 1;
        }
        at
    }

    #[inline]
    fn starts(&self) -> &[[u8; 4]] {
        &self.bytes[2 * self.len..].as_chunks().0[..self.len]
    }

    #[inline]
    fn start(&self, stored: [u8; 4]) -> Tid {
        self.first_start + u64::from(u32::from_le_bytes(stored)) * GROUP
    }

    #[inline]
    fn get(&self, at: usize) -> (u32, Tid, u64) {
        let mask = u64::from_le_bytes(self.bytes[6 * self.len..].as_chunks().0[at]);
        (self.first_row(at), self.start(self.starts()[at]), mask)
    }
}

/// Holds on to the chunk that it read last.
pub struct TidReader<'a> {
    parts: &'a [Part],
    input: &'a Input,
    current: Option<(usize, Groups)>,
}

impl TidReader<'_> {
    /// The last chunk that `is_not_after` the target.
    #[inline]
    fn groups(&mut self, is_not_after: impl Fn(&Part) -> bool) -> Option<&Groups> {
        let is_right = |at: usize| is_not_after(&self.parts[at]) && !self.parts.get(at + 1).is_some_and(&is_not_after);
        if !self.current.as_ref().is_some_and(|(at, _)| is_right(*at)) {
            let at = self.parts.partition_point(&is_not_after).checked_sub(1)?;
            self.current = Some((at, self.parts[at].read(self.input)));
        }
        self.current.as_ref().map(|(_, groups)| groups)
    }

    #[inline]
    pub fn tid(&mut self, row: u32) -> Tid {
        let tid = self.groups(|part| part.rows.start <= row).and_then(|groups| {
            let (first, start, mask) = groups.get(groups.holder(row));
            (row - first < mask.count_ones()).then(|| start + u64::from(select(mask, row - first)))
        });
        self.input.need(tid, "a row number is out of range")
    }

    /// Like a binary search: the row with this TID, or else how many rows come before it.
    #[inline]
    pub fn row(&mut self, tid: Tid) -> Result<u32, u32> {
        let groups = self.groups(|part| part.first_tid <= tid).ok_or(0u32)?;
        let after = groups.starts().partition_point(|&start| groups.start(start) <= tid);
        let (first, start, mask) = groups.get(after - 1);
        let later = if tid - start < GROUP { mask >> (tid - start) } else { 0 };
        let row = first + mask.count_ones() - later.count_ones();
        if later & 1 == 1 { Ok(row) } else { Err(row) }
    }
}
