//! Finds the words in a text, in one pass.
//!
//! A state machine takes folded characters one at a time. Whenever it is idle, plain ASCII words go around it.

use std::ops::Range;

use super::fold::{self, Class};
use super::{Analyzer, Language, Word};
use crate::interrupt;

/// A longer chain of hyphenated words is joined in pieces of this many.
const MOST_PARTS: usize = 16;
const BLOCK: usize = 64;
const BYTES_BETWEEN_CHECKS: usize = 1 << 16;

/// What the last characters were.
#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Idle,
    Letter,
    Digit,
    Cluster,
    /// A digit and a dot: another digit goes on with the word.
    Dot,
    /// A lone letter and a plus: another plus makes a name such as `C++`.
    Plus,
    /// A word and a hyphen: another word joins it.
    Hyphen,
}

/// A word that waits to see whether it is joined to the next.
struct Part {
    /// Where it starts in `Splitter::held`.
    start: usize,
    range: Range<usize>,
}

pub(super) struct Splitter<F> {
    output: Output<F>,
    state: State,
    position: u32,
    /// The folded text of `parts`, end to end.
    held: String,
    parts: Vec<Part>,
}

struct Output<F> {
    analyzer: Analyzer,
    respelled: String,
    each: F,
}

impl<F: FnMut(Word<'_>)> Output<F> {
    #[inline]
    fn emit<'a>(&'a mut self, mut text: &'a str, position: u32, span: u32, range: Range<usize>) {
        if self.analyzer.language == Language::German && fold::may_spell_umlaut(text) {
            self.analyzer.fold_umlauts(text, &mut self.respelled);
            text = &self.respelled;
        }
        (self.each)(Word { text, position, span, range });
    }
}

impl<F: FnMut(Word<'_>)> Splitter<F> {
    pub fn new(analyzer: Analyzer, each: F) -> Self {
        let output = Output { analyzer, respelled: String::new(), each };
        Splitter { output, state: State::Idle, position: 0, held: String::new(), parts: Vec::new() }
    }

    pub fn run(mut self, text: &str) -> u32 {
        let analyzer = self.output.analyzer;
        let bytes = text.as_bytes();
        let ascii_is_plain = !analyzer.has_dotless_i();
        let mut folded = String::new();
        let (mut at, mut next_check) = (0, BYTES_BETWEEN_CHECKS);
        while at < bytes.len() {
            if at >= next_check {
                interrupt::check();
                next_check = at + BYTES_BETWEEN_CHECKS;
            }
            if self.state == State::Idle && ascii_is_plain && bytes[at].is_ascii() {
                let is_stuck;
                (at, is_stuck) = self.plain_words(bytes, at);
                if !is_stuck {
                    continue;
                }
            }
            let Some(byte) = bytes.get(at) else { break };
            if ascii_is_plain && byte.is_ascii() && bytes.get(at + 1).is_none_or(u8::is_ascii) {
                self.feed(byte.to_ascii_lowercase().into(), at..at + 1);
                at += 1;
            } else {
                let end = at + fold::segment_length(&text[at..]);
                analyzer.fold(&text[at..end], &mut folded);
                folded.chars().for_each(|c| self.feed(c, at..end));
                at = end;
            }
        }
        self.flush();
        self.position
    }

    /// Emits the plain words that end within a block of `bytes[at..]`. Returns where it stopped, and whether the state
    /// machine must go on from there.
    #[inline]
    fn plain_words(&mut self, bytes: &[u8], at: usize) -> (usize, bool) {
        let block = Block::of(&bytes[at..]);
        let text = str::from_utf8(&block.lowered).expect("a block is ASCII");
        let mut starts = block.alphanumeric & !(block.alphanumeric << 1);
        let mut ends = !block.alphanumeric & block.alphanumeric << 1;
        while (ends.trailing_zeros() as usize) < block.plain {
            let (start, end) = (starts.trailing_zeros() as usize, ends.trailing_zeros() as usize);
            self.output.emit(&text[start..end], self.position, 1, at + start..at + end);
            self.position += 1;
            starts &= starts - 1;
            ends &= ends - 1;
        }
        let done = block.plain.min(starts.trailing_zeros() as usize);
        (at + done, done == 0 || block.plain < BLOCK)
    }

    fn feed(&mut self, c: char, range: Range<usize>) {
        use State::*;
        let class = fold::class(c);
        let in_word = if class == Class::Digit { Digit } else { Letter };
        self.state = match (self.state, class, c) {
            (Letter | Digit, Class::Letter | Class::Digit | Class::Mark, _) => self.extend(c, range, in_word),
            (Cluster, Class::Mark, _) => self.extend(c, range, Cluster),
            (Dot, Class::Digit, _) => {
                self.held.push('.');
                self.extend(c, range, Digit)
            }
            (Hyphen, Class::Letter | Class::Digit, _) if self.parts.len() < MOST_PARTS => self.begin(c, range, in_word),
            (Cluster, Class::Unspaced, _) => {
                self.release_cluster();
                self.begin(c, range, Cluster)
            }
            (Digit, _, '.') => Dot,
            (Letter | Digit, _, '-' | '\u{2010}') => Hyphen,
            (Letter, _, '+') if self.ends_in_lone_letter() => Plus,
            (Letter, _, '#') if self.ends_in_lone_letter() => self.end_with("#", range),
            (Plus, _, '+') => self.end_with("++", range),
            _ => {
                self.flush();
                match class {
                    Class::Letter | Class::Digit => self.begin(c, range, in_word),
                    Class::Unspaced => self.begin(c, range, Cluster),
                    Class::Mark | Class::Other => Idle,
                }
            }
        };
    }

    fn begin(&mut self, c: char, range: Range<usize>, then: State) -> State {
        self.parts.push(Part { start: self.held.len(), range });
        self.held.push(c);
        then
    }

    fn extend(&mut self, c: char, range: Range<usize>, then: State) -> State {
        self.held.push(c);
        if let Some(part) = self.parts.last_mut() {
            part.range.end = range.end;
        }
        then
    }

    fn end_with(&mut self, suffix: &str, range: Range<usize>) -> State {
        suffix.chars().for_each(|c| _ = self.extend(c, range.clone(), State::Idle));
        self.flush();
        State::Idle
    }

    fn ends_in_lone_letter(&self) -> bool {
        self.parts.last().is_some_and(|part| part.start + 1 == self.held.len())
    }

    /// Emits the first of two held clusters, so that a run of any length holds no more.
    fn release_cluster(&mut self) {
        if self.parts.len() == 2 {
            self.emit_from(0);
            self.parts.remove(0);
            self.held.drain(..std::mem::take(&mut self.parts[0].start));
        }
    }

    fn flush(&mut self) {
        (0..self.parts.len()).for_each(|first| self.emit_from(first));
        self.parts.clear();
        self.held.clear();
    }

    /// Emits a held part: alone, joined to the next and, if it is the first, joined to all the others.
    fn emit_from(&mut self, first: usize) {
        let left = self.parts.len() - first;
        let whole = (first == 0 && left > 2).then_some(left);
        for span in (1..=left.min(2)).chain(whole) {
            let end = self.parts.get(first + span).map_or(self.held.len(), |next| next.start);
            let range = self.parts[first].range.start..self.parts[first + span - 1].range.end;
            self.output.emit(&self.held[self.parts[first].start..end], self.position, span as u32, range);
        }
        self.position += 1;
    }
}

/// The start of a text, classified without branches so that the compiler uses vector instructions.
struct Block {
    lowered: [u8; BLOCK],
    /// A bit for each byte.
    alphanumeric: u64,
    /// The bytes before the first that is not ASCII or may join two words.
    plain: usize,
}

impl Block {
    #[inline]
    fn of(text: &[u8]) -> Block {
        let mut bytes = [b' '; BLOCK + 1];
        match text.first_chunk() {
            Some(whole) => bytes = *whole,
            None => bytes[..text.len()].copy_from_slice(text),
        }
        let (mut lowered, mut alphanumeric, mut special) = ([0; BLOCK], [0; BLOCK], [0; BLOCK]);
        for at in 0..BLOCK {
            let byte = bytes[at];
            let (is_letter, is_digit) = ((byte | 0x20).wrapping_sub(b'a') < 26, byte.wrapping_sub(b'0') < 10);
            let joins = (byte == b'-') | (byte == b'+') | (byte == b'#') | (is_digit & (bytes[at + 1] == b'.'));
            lowered[at] = (byte | 0x20) & 0x7F;
            alphanumeric[at] = u8::from(is_letter | is_digit);
            special[at] = u8::from(joins) | byte >> 7;
        }
        Block { lowered, alphanumeric: bits(&alphanumeric), plain: bits(&special).trailing_zeros() as usize }
    }
}

/// Packs bytes that are 0 or 1. The product gathers eight of them in its top byte.
#[inline]
fn bits(flags: &[u8; BLOCK]) -> u64 {
    let gather = |eight: &[u8; 8]| u64::from_le_bytes(*eight).wrapping_mul(0x0102_0408_1020_4080) >> 56;
    flags.as_chunks().0.iter().rev().fold(0, |bits, eight| bits << 8 | gather(eight))
}
