//! Shows a match: highlights, snippets and "did you mean".
//!
//! Invariant: taking the tags out of a highlight and unescaping it gives back the text.

mod passage;
mod suggest;

use std::ops::Range;

pub use suggest::Suggester;

use crate::pattern::{Form, Pattern};
use crate::row::{Document, Row, Schema};
use crate::text::Analyzer;

/// Stands between the values of a document that has several.
const SEPARATOR: char = '\n';

pub struct Markup<'a> {
    pub start_tag: &'a str,
    pub end_tag: &'a str,
    pub escape_html: bool,
}

/// A document's text, and where in it a query's words are.
pub struct Marked<'a> {
    analyzer: Analyzer,
    pattern: &'a Pattern,
    /// A bit for each byte that an ASCII word must begin with to match. Other words need no stemming.
    initials: u128,
    text: String,
    /// The bytes of each word. Neither their starts nor their ends ever fall.
    words: Vec<Range<usize>>,
    /// In order of their first word.
    hits: Vec<Hit>,
}

struct Hit {
    words: Range<usize>,
    unit: usize,
}

/// Part of a document, with the bytes to put tags around.
pub struct Excerpt<'a> {
    text: &'a str,
    /// Rising, and apart from each other.
    tagged: Vec<Range<usize>>,
}

impl<'a> Marked<'a> {
    pub fn new(analyzer: Analyzer, pattern: &'a Pattern) -> Self {
        let initial = |word: &String| 1u128.unbounded_shl(word.as_bytes()[0].into());
        let initials = pattern.units.iter().flat_map(|unit| &unit.forms).fold(0, |all, form| match form {
            Form::Term(word) | Form::Written { word, typos: 0, .. } => all | initial(word),
            Form::Written { .. } => u128::MAX,
            Form::Sequence(terms) => terms.iter().fold(all, |all, term| all | initial(term)),
        });
        Marked { analyzer, pattern, initials, text: String::new(), words: Vec::new(), hits: Vec::new() }
    }

    /// Appends one value of a field.
    pub fn push(&mut self, field: usize, text: &str) {
        if !self.text.is_empty() && !text.is_empty() {
            self.text.push(SEPARATOR);
        }
        let (first_byte, first_word) = (self.text.len(), self.words.len());
        self.text.push_str(text);
        self.words.reserve(text.len() / 5);
        let mut document = Document::new();
        document.push_text(field, text);
        let schema = Schema { fields: field + 1, columns: 0, positions: true };
        let row = Row::analyze_only(&self.analyzer, &schema, 0, &document, |word| {
            if word.span == 1 {
                self.words.push(first_byte + word.range.start..first_byte + word.range.end);
            }
            !word.text.is_ascii() || self.initials >> word.text.as_bytes()[0] & 1 == 1
        });
        self.hits.extend(row.marks(self.pattern).iter().map(|mark| {
            let start = first_word + mark.place.position as usize;
            Hit { words: start..start + mark.place.span as usize, unit: mark.unit }
        }));
    }

    pub fn whole(&self) -> Excerpt<'_> {
        self.excerpt(0..self.words.len(), 0..self.text.len())
    }

    /// The best run of `max_words` words, which must be at least 1. With no match, that is the first.
    pub fn best_passage(&self, max_words: usize) -> Excerpt<'_> {
        if self.words.len() <= max_words {
            return self.whole();
        }
        let words = passage::best(&self.hits, self.words.len(), max_words);
        let (start, end) = (self.words[words.start].start, self.words[words.end - 1].end);
        // Take in the punctuation that clings to the passage, unless it ties it to the next word.
        let before = words.start.checked_sub(1).map(|previous| self.words[previous].end.min(start));
        let opening = self.text[before.unwrap_or(0)..start].rsplit(char::is_whitespace).next().unwrap_or("");
        let after = self.words.get(words.end).map(|next| next.start.max(end));
        let closing = self.text[end..after.unwrap_or(self.text.len())].split(char::is_whitespace).next().unwrap_or("");
        let start = Some(start - opening.len()).filter(|&wider| Some(wider) != before).unwrap_or(start);
        let end = Some(end + closing.len()).filter(|&wider| Some(wider) != after).unwrap_or(end);
        self.excerpt(words, start..end)
    }

    fn excerpt(&self, words: Range<usize>, bytes: Range<usize>) -> Excerpt<'_> {
        let mut tagged: Vec<Range<usize>> = Vec::new();
        for hit in self.hits.iter().filter(|hit| hit.words.start < words.end && words.start < hit.words.end) {
            let start = self.words[hit.words.start.max(words.start)].start - bytes.start;
            let end = self.words[hit.words.end.min(words.end) - 1].end - bytes.start;
            match tagged.last_mut() {
                Some(last) if start <= last.end => last.end = last.end.max(end),
                _ => tagged.push(start..end),
            }
        }
        Excerpt { text: &self.text[bytes], tagged }
    }
}

impl Excerpt<'_> {
    /// `None` if the result would have more than `max_bytes`.
    pub fn render(&self, markup: &Markup, max_bytes: usize) -> Option<String> {
        let tags = self.tagged.len().checked_mul(markup.start_tag.len() + markup.end_tag.len())?;
        let entities = self.text.bytes().filter_map(entity).map(|entity| entity.len() - 1);
        let length = self.text.len() + tags + if markup.escape_html { entities.sum() } else { 0 };
        let mut out = (length <= max_bytes).then(|| String::with_capacity(length))?;
        let escapes = length > self.text.len() + tags;
        let copy = if escapes { push_escaped } else { String::push_str };
        let mut done = 0;
        for bytes in &self.tagged {
            copy(&mut out, &self.text[done..bytes.start]);
            out.push_str(markup.start_tag);
            copy(&mut out, &self.text[bytes.clone()]);
            out.push_str(markup.end_tag);
            done = bytes.end;
        }
        copy(&mut out, &self.text[done..]);
        Some(out)
    }
}

fn entity(byte: u8) -> Option<&'static str> {
    match byte {
        b'&' => Some("&amp;"),
        b'<' => Some("&lt;"),
        b'>' => Some("&gt;"),
        b'"' => Some("&quot;"),
        b'\'' => Some("&#39;"),
        _ => None,
    }
}

fn push_escaped(out: &mut String, text: &str) {
    let mut done = 0;
    for (at, entity) in text.bytes().enumerate().filter_map(|(at, byte)| Some((at, entity(byte)?))) {
        out.extend([&text[done..at], entity]);
        done = at + 1;
    }
    out.push_str(&text[done..]);
}
