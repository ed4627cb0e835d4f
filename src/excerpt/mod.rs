//! Shows a match: highlights, snippets and "did you mean".
//!
//! Invariant: taking the tags out of a highlight and unescaping it gives back the text.

mod marker;
mod passage;
mod render;
mod roles;
mod suggest;
#[cfg(test)]
mod tests;

use std::ops::Range;

pub use render::{Excerpt, Markup};
pub use suggest::Suggester;

use self::marker::Marker;
use self::render::Tagged;
use crate::pattern::Pattern;
use crate::text::{Analyzer, Outline};

/// Stands between the values of a document that has several.
const SEPARATOR: char = '\n';

/// A document's text, and where in it a query's words are. Serves one document after another.
pub struct Marked {
    marker: Marker,
    text: String,
    words: Outline,
    /// In order of their first word.
    hits: Vec<Hit>,
}

struct Hit {
    words: Range<usize>,
    bytes: Range<usize>,
    unit: usize,
}

impl Marked {
    pub fn new(analyzer: Analyzer, pattern: &Pattern) -> Self {
        let (text, words, hits) = (String::with_capacity(1024), Outline::default(), Vec::with_capacity(24));
        Marked { marker: Marker::new(analyzer, pattern), text, words, hits }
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
        let from = self.text.len();
        self.text.push_str(text);
        self.marker.mark(field, &self.text, from, &mut self.words, &mut self.hits);
    }

    /// The length of the text, in bytes.
    pub fn size(&self) -> usize {
        self.text.len()
    }

    pub fn whole(&self) -> Excerpt<'_> {
        self.excerpt(self.hits.iter().map(|hit| hit.bytes.clone()), 0..self.text.len())
    }

    /// The best run of `max_words` words, which must be at least 1. With no match, that is the first.
    pub fn best_passage(&self, max_words: usize) -> Excerpt<'_> {
        let count = self.words.count();
        if count <= max_words {
            return self.whole();
        }
        let words = passage::best(&self.hits, count, max_words);
        let (start, end) = (self.words.word(words.start).start, self.words.word(words.end - 1).end);
        let inside = self.hits.iter().filter(|hit| (hit.words.start < words.end) & (words.start < hit.words.end));
        let tagged = inside.map(move |hit| hit.bytes.start.max(start)..hit.bytes.end.min(end));
        // Take in the punctuation that clings to the passage, unless it ties it to the next word.
        let before = words.start.checked_sub(1).map(|previous| self.words.word(previous).end.min(start));
        let opening = self.text[before.unwrap_or(0)..start].rsplit(char::is_whitespace).next().unwrap_or("");
        let after = (words.end < count).then(|| self.words.word(words.end).start.max(end));
        let closing = self.text[end..after.unwrap_or(self.text.len())].split(char::is_whitespace).next().unwrap_or("");
        let start = Some(start - opening.len()).filter(|&wider| Some(wider) != before).unwrap_or(start);
        let end = Some(end + closing.len()).filter(|&wider| Some(wider) != after).unwrap_or(end);
        self.excerpt(tagged, start..end)
    }

    fn excerpt(&self, marks: impl Iterator<Item = Range<usize>>, bytes: Range<usize>) -> Excerpt<'_> {
        let mut tagged = Tagged::new();
        for Range { start, end } in marks.map(|mark| mark.start - bytes.start..mark.end - bytes.start) {
            match tagged.last_mut() {
                Some(last) if start <= last.end => last.end = last.end.max(end),
                _ => tagged.push(start..end),
            }
        }
        Excerpt { text: &self.text[bytes], tagged }
    }
}
