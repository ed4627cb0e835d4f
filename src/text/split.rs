//! Finds the words in a text, in one pass.
//!
//! A state machine takes folded characters one at a time. Whenever it is idle, plain ASCII words go around it.

use std::ops::Range;

use super::fold::{self, Class};
use super::{Analyzer, Language, Word};
use crate::interrupt;

/// A longer chain of hyphenated words is joined in pieces of this many.
const MOST_PARTS: usize = 16;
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
        if self.analyzer.language == Language::German {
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
            if self.state == State::Idle && ascii_is_plain {
                at = self.plain_words(text, at, next_check.min(bytes.len()), &mut folded);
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

    /// Emits the ASCII words that start in `at..limit`, up to one that needs the state machine. Returns where it stopped.
    fn plain_words(&mut self, text: &str, mut at: usize, limit: usize, lowered: &mut String) -> usize {
        let bytes = text.as_bytes();
        while at < limit {
            let first = KINDS[usize::from(bytes[at])];
            if first & ALPHANUMERIC == 0 {
                if first & WIDE != 0 {
                    break;
                }
                at += 1;
                continue;
            }
            let (mut end, mut seen, mut after) = (at + 1, first, 0);
            while let Some(&byte) = bytes.get(end) {
                after = KINDS[usize::from(byte)];
                if after & ALPHANUMERIC == 0 {
                    break;
                }
                seen |= after;
                end += 1;
            }
            if after & (WIDE | JOINER) != 0 || (seen & DIGIT != 0 && bytes.get(end) == Some(&b'.')) {
                break;
            }
            let mut word = &text[at..end];
            if seen & UPPER != 0 {
                word.clone_into(lowered);
                lowered.make_ascii_lowercase();
                word = lowered;
            }
            self.output.emit(word, self.position, 1, at..end);
            self.position += 1;
            at = end;
        }
        at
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

const LOWER: u8 = 1;
const UPPER: u8 = 2;
const DIGIT: u8 = 4;
const ALPHANUMERIC: u8 = LOWER | UPPER | DIGIT;
/// May go on with the word before it.
const JOINER: u8 = 8;
/// Not ASCII.
const WIDE: u8 = 16;

static KINDS: [u8; 256] = {
    let mut kinds = [WIDE; 256];
    let mut byte = 0u8;
    while byte.is_ascii() {
        kinds[byte as usize] = match byte {
            b'a'..=b'z' => LOWER,
            b'A'..=b'Z' => UPPER,
            b'0'..=b'9' => DIGIT,
            b'-' | b'+' | b'#' => JOINER,
            _ => 0,
        };
        byte += 1;
    }
    kinds
};
