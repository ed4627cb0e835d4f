//! Finds the words in a text, in one pass.
//!
//! A state machine takes folded characters one at a time. Whenever it is idle, plain ASCII words go around it.

use std::ops::Range;

use super::fold::{self, Class};
use super::plain::Plain;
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

/// Takes the words of a text, in order.
pub(super) trait Sink {
    fn word(&mut self, word: Word<'_>);

    #[inline(always)]
    fn plain(&mut self, plain: &Plain) {
        plain.words().for_each(|word| self.word(word));
    }
}

impl<F: FnMut(Word<'_>)> Sink for F {
    #[inline(always)]
    fn word(&mut self, word: Word<'_>) {
        self(word);
    }
}

/// Hands words on with their umlauts spelled in one way.
struct Umlauts<S> {
    analyzer: Analyzer,
    respelled: String,
    sink: S,
}

impl<S: Sink> Sink for Umlauts<S> {
    fn word(&mut self, word: Word<'_>) {
        if !fold::may_spell_umlaut(word.text) {
            return self.sink.word(word);
        }
        self.analyzer.fold_umlauts(word.text, &mut self.respelled);
        self.sink.word(Word { text: &self.respelled, ..word });
    }
}

/// Splits the value `text[from..]`. Returns how many words have a span of 1.
#[inline(always)]
pub(super) fn split(analyzer: Analyzer, text: &str, from: usize, sink: impl Sink) -> u32 {
    match analyzer.language {
        Language::German => split_german(analyzer, text, from, sink),
        _ => Splitter::new(sink).run(analyzer, text, from),
    }
}

#[inline(never)]
fn split_german(analyzer: Analyzer, text: &str, from: usize, sink: impl Sink) -> u32 {
    Splitter::new(Umlauts { analyzer, respelled: String::new(), sink }).run(analyzer, text, from)
}

struct Splitter<S> {
    sink: S,
    state: State,
    position: u32,
    /// The folded text of `parts`, end to end.
    held: String,
    parts: Vec<Part>,
}

impl<S: Sink> Splitter<S> {
    fn new(sink: S) -> Self {
        Splitter { sink, state: State::Idle, position: 0, held: String::new(), parts: Vec::new() }
    }

    #[inline(always)]
    fn run(mut self, analyzer: Analyzer, text: &str, from: usize) -> u32 {
        let bytes = text.as_bytes();
        let ascii_is_plain = !analyzer.has_dotless_i();
        let mut folded = String::new();
        let (mut at, mut next_check) = (from, from + BYTES_BETWEEN_CHECKS);
        while at < bytes.len() {
            if at >= next_check {
                interrupt::check();
                next_check = at + BYTES_BETWEEN_CHECKS;
            }
            if self.state == State::Idle && ascii_is_plain && bytes[at].is_ascii() {
                let plain = Plain::at(bytes, at, self.position);
                self.sink.plain(&plain);
                (at, self.position) = (plain.rest, self.position + plain.count());
                if !plain.is_stuck {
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
                // A space or a sign that the next character could combine with is no part of that one's word.
                let start = at + usize::from(end > at + 1 && byte.is_ascii() && !byte.is_ascii_alphanumeric());
                folded.chars().for_each(|c| self.feed(c, start..end));
                at = end;
            }
        }
        self.flush();
        self.position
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
            let text = &self.held[self.parts[first].start..end];
            self.sink.word(Word { text, position: self.position, span: span as u32, range });
        }
        self.position += 1;
    }
}
