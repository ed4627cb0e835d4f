//! Sorted keys of any length, each with the place of its value in the segment.
//!
//! Keys are front-coded, apart from their values, in chunks that a backend keeps: looking a word up reads no page
//! unless it is there. A value is a body and then a head, and follows the previous key's value.

use super::io::{Chunk, Input, Kept, Output, Span};
use crate::bytes::{Reader, put_difference, put_pair, put_varint};
use serde::{Deserialize, Serialize};
use std::rc::Rc;

/// Every so many keys, one is written whole, so that a search can start there.
const RESTART: usize = 16;
const CHUNK_BYTES: usize = 8000;

#[derive(Default, Serialize, Deserialize)]
pub struct Dictionary {
    parts: Vec<Part>,
    /// The first key of each part, end to end.
    first_keys: Vec<u8>,
    len: u32,
}

/// The chunk has, for each restart: the key's first eight bytes; then, for each, its offset; then the entries.
#[derive(Serialize, Deserialize)]
struct Part {
    chunk: Chunk,
    first_key: std::ops::Range<usize>,
    first_number: u32,
    len: usize,
    first_value: u64,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Value {
    pub body: Span,
    pub head: Span,
}

/// Compares as the keys do, or equal.
#[inline]
pub fn abbreviate(key: &[u8]) -> u64 {
    crate::simd::word_at(key, 0).swap_bytes()
}

#[derive(Default)]
pub struct DictionaryWriter {
    dictionary: Dictionary,
    abbreviations: Vec<u8>,
    offsets: Vec<u8>,
    entries: Vec<u8>,
    previous: Vec<u8>,
    len: usize,
    first_value: u64,
    first_key: usize,
}

impl DictionaryWriter {
    /// Adds a key above all so far. Its value is all that was written since the last key: a body, then a head.
    pub fn push(&mut self, out: &mut Output, key: &[u8], body_len: u64, head_len: u64) {
        let start = out.position() - body_len - head_len;
        if self.len == 0 {
            (self.first_value, self.first_key) = (start, self.dictionary.first_keys.len());
            self.dictionary.first_keys.extend_from_slice(key);
        }
        if self.len.is_multiple_of(RESTART) {
            self.abbreviations.extend(abbreviate(key).to_le_bytes());
            self.offsets.extend((self.entries.len() as u16).to_le_bytes());
            put_varint(&mut self.entries, start - self.first_value);
            self.previous.clear();
        }
        put_difference(&mut self.entries, &self.previous, key);
        put_pair(&mut self.entries, [body_len, head_len]);
        key.clone_into(&mut self.previous);
        self.len += 1;
        if self.entries.len() >= CHUNK_BYTES {
            self.flush(out);
        }
    }

    /// Ends the chunk, after which other bytes may come before the next value.
    pub fn flush(&mut self, out: &mut Output) {
        if self.len == 0 {
            return;
        }
        let sections = [&mut self.abbreviations, &mut self.offsets, &mut self.entries];
        self.dictionary.parts.push(Part {
            chunk: out.chunk(|out| sections.into_iter().for_each(|section| out.append(section))),
            first_key: self.first_key..self.dictionary.first_keys.len(),
            first_number: self.dictionary.len,
            len: self.len,
            first_value: self.first_value,
        });
        self.dictionary.len += std::mem::take(&mut self.len) as u32;
    }

    pub fn finish(mut self, out: &mut Output) -> Dictionary {
        self.flush(out);
        self.dictionary
    }
}

impl Dictionary {
    pub fn len(&self) -> u32 {
        self.len
    }

    /// Lets go of chunks until so many other bytes can be kept, unless even all of them would not do.
    pub fn make_room(&self, len: usize) -> bool {
        let chunks = || self.parts.iter().map(|part| &part.chunk);
        let is_possible = Kept::has_room(len, chunks().map(Chunk::kept_bytes).sum());
        chunks().take_while(|_| is_possible && !Kept::has_room(len, 0)).for_each(Chunk::forget);
        is_possible
    }

    /// Stands before the first key.
    pub fn cursor<'a>(&'a self, input: &'a Input) -> Cursor<'a> {
        let (key, value) = (Vec::with_capacity(40), Value::default());
        Cursor { dictionary: self, input, loaded: None, at: 0, next: 0, key, value }
    }

    pub fn get(&self, input: &Input, key: &[u8]) -> Option<Value> {
        let mut cursor = self.cursor(input);
        (cursor.seek(key) && cursor.key() == key).then_some(cursor.value)
    }

    fn first_key(&self, part: &Part) -> &[u8] {
        &self.first_keys[part.first_key.clone()]
    }
}

const SOUND: &str = "the chunk's checksum matched";

pub struct Cursor<'a> {
    dictionary: &'a Dictionary,
    input: &'a Input,
    loaded: Option<(usize, Rc<Vec<u8>>)>,
    /// Where the next entry starts in the loaded chunk, and its number there.
    at: usize,
    next: usize,
    key: Vec<u8>,
    value: Value,
}

impl Cursor<'_> {
    pub fn key(&self) -> &[u8] {
        &self.key
    }

    pub fn value(&self) -> Value {
        self.value
    }

    /// How many keys come before this one.
    pub fn number(&self) -> u32 {
        self.loaded.as_ref().map_or(0, |(part, _)| self.dictionary.parts[*part].first_number + self.next as u32 - 1)
    }

    /// Moves to the next key; false if there is none.
    #[inline]
    pub fn advance(&mut self) -> bool {
        let parts = &self.dictionary.parts;
        match &self.loaded {
            Some((part, bytes)) if self.next < parts[*part].len => {
                let mut reader = Reader(&bytes[self.at..]);
                let start = match self.next % RESTART {
                    0 => parts[*part].first_value + reader.varint().expect(SOUND),
                    _ => self.value.head.end(),
                };
                let (shared, rest) = reader.difference().expect(SOUND);
                self.key.truncate(shared);
                self.key.extend_from_slice(rest);
                let [body_len, head_len] = reader.pair().expect(SOUND);
                let body = Span { start, len: body_len };
                self.value = Value { body, head: Span { start: body.end(), len: head_len } };
                (self.at, self.next) = (bytes.len() - reader.0.len(), self.next + 1);
                true
            }
            loaded => {
                let part = loaded.as_ref().map_or(0, |(part, _)| part + 1);
                part < parts.len() && self.restart(part, |_| 0)
            }
        }
    }

    /// Moves to the first key at or above `target`, which is not below an earlier target; false if there is none.
    pub fn seek(&mut self, target: &[u8]) -> bool {
        let dictionary = self.dictionary;
        let is_not_after = |part: &Part| dictionary.first_key(part) <= target;
        let part = match self.loaded {
            Some((part, _)) if !dictionary.parts.get(part + 1).is_some_and(is_not_after) => part,
            _ if dictionary.parts.is_empty() => return false,
            _ => dictionary.parts.partition_point(is_not_after).saturating_sub(1),
        };
        let current = self.loaded.as_ref().filter(|(loaded, _)| *loaded == part).map(|_| (self.next - 1) / RESTART);
        let (restarts, short) = (dictionary.parts[part].len.div_ceil(RESTART), abbreviate(target));
        let find = |bytes: &[u8]| {
            let abbreviations = &bytes.as_chunks().0[..restarts];
            let below = abbreviations.partition_point(|own| u64::from_le_bytes(*own) < short);
            let is_not_after = |&restart: &usize| {
                let mut entry = Reader(&bytes[entry_offset(bytes, restarts, restart)..]);
                u64::from_le_bytes(abbreviations[restart]) == short
                    && entry.varint().and_then(|_| entry.difference()).expect(SOUND).1 <= target
            };
            (below + (below..restarts).take_while(is_not_after).count()).saturating_sub(1)
        };
        match current.zip(self.loaded.as_ref()).map(|(current, (_, bytes))| (current, find(bytes))) {
            Some((current, restart)) if restart <= current => true,
            Some((_, restart)) => self.restart(part, |_| restart),
            None => self.restart(part, find),
        };
        while self.key.as_slice() < target {
            if !self.advance() {
                return false;
            }
        }
        true
    }

    /// Moves to the key that has `number` others before it.
    pub fn seek_number(&mut self, number: u32) {
        if self.loaded.is_none() || !(self.number()..self.number() + RESTART as u32).contains(&number) {
            let part = self.dictionary.parts.partition_point(|part| part.first_number <= number) - 1;
            self.restart(part, |_| (number - self.dictionary.parts[part].first_number) as usize / RESTART);
        }
        while self.number() < number && self.advance() {}
    }

    fn restart(&mut self, part: usize, choose: impl FnOnce(&[u8]) -> usize) -> bool {
        let stored = &self.dictionary.parts[part];
        self.loaded.take_if(|(loaded, _)| *loaded != part);
        let (_, bytes) = self.loaded.get_or_insert_with(|| {
            crate::interrupt::check();
            (part, self.input.chunk(&stored.chunk))
        });
        let restart = choose(bytes);
        (self.at, self.next) = (entry_offset(bytes, stored.len.div_ceil(RESTART), restart), restart * RESTART);
        self.advance()
    }
}

#[inline]
fn entry_offset(bytes: &[u8], restarts: usize, restart: usize) -> usize {
    restarts * 10 + usize::from(u16::from_le_bytes(bytes[restarts * 8..].as_chunks().0[restart]))
}

/// Walks several dictionaries as one.
pub struct Union<'a> {
    /// Sorted by key, the least last, and among equals the lowest number last.
    waiting: Vec<(usize, Box<Cursor<'a>>)>,
    current: Vec<(usize, Box<Cursor<'a>>)>,
}

impl<'a> Union<'a> {
    pub fn new(cursors: impl Iterator<Item = Cursor<'a>>) -> Self {
        Self { waiting: Vec::new(), current: cursors.map(Box::new).enumerate().collect() }
    }

    /// The cursors that stand at the next key, each with its number.
    pub fn advance(&mut self) -> Option<&[(usize, Box<Cursor<'a>>)]> {
        for (number, mut cursor) in self.current.drain(..) {
            if cursor.advance() {
                let at = self.waiting.partition_point(|(own, other)| (other.key(), *own) > (cursor.key(), number));
                self.waiting.insert(at, (number, cursor));
            }
        }
        self.current.push(self.waiting.pop()?);
        while let Some(next) = self.waiting.pop_if(|(_, next)| next.key() == self.current[0].1.key()) {
            self.current.push(next);
        }
        Some(&self.current)
    }
}
