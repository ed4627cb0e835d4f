//! Shows a match: highlights, snippets and "did you mean".
//!
//! Invariant: taking the tags out of a highlight and unescaping it gives back the text.

mod marker;
mod passage;
mod suggest;

use std::ops::Range;

pub use suggest::Suggester;

use self::marker::Marker;
use crate::pattern::Pattern;
use crate::text::Analyzer;

/// Stands between the values of a document that has several.
const SEPARATOR: char = '\n';

pub struct Markup<'a> {
    pub start_tag: &'a str,
    pub end_tag: &'a str,
    pub escape_html: bool,
}

/// A document's text, and where in it a query's words are. Serves one document after another.
pub struct Marked {
    marker: Marker,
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
    tagged: Tagged,
}

type Tagged = smallvec::SmallVec<[Range<usize>; 12]>;

impl Marked {
    pub fn new(analyzer: Analyzer, pattern: &Pattern) -> Self {
        Marked { marker: Marker::new(analyzer, pattern), text: String::new(), words: Vec::new(), hits: Vec::new() }
    }

    /// Empties it for another document.
    pub fn clear(&mut self) {
        self.text.clear();
        self.words.clear();
        self.hits.clear();
    }

    /// Appends one value of a field.
    pub fn push(&mut self, field: usize, text: &str) {
        if !self.text.is_empty() && !text.is_empty() {
            self.text.push(SEPARATOR);
        }
        let (first_byte, first_word) = (self.text.len(), self.words.len());
        self.text.push_str(text);
        self.words.reserve(text.len() / 5);
        let marks =
            self.marker.mark(field, text, |bytes| self.words.push(first_byte + bytes.start..first_byte + bytes.end));
        self.hits.extend(marks.map(|(place, unit)| {
            let start = first_word + place.position as usize;
            Hit { words: start..start + place.span as usize, unit }
        }));
    }

    /// The length of the text, in bytes.
    pub fn size(&self) -> usize {
        self.text.len()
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
        let mut tagged = Tagged::new();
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
        let length = self.text.len() + tags + if markup.escape_html { growth_by_escaping(self.text) } else { 0 };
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

fn growth_by_escaping(text: &str) -> usize {
    const GROWTH: [u8; 256] = {
        let (mut table, mut byte) = ([0; 256], 0);
        while byte < table.len() {
            if let Some(entity) = entity(byte as u8) {
                table[byte] = entity.len() as u8 - 1;
            }
            byte += 1;
        }
        table
    };
    text.bytes().map(|byte| usize::from(GROWTH[usize::from(byte)])).sum()
}

const fn entity(byte: u8) -> Option<&'static str> {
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
