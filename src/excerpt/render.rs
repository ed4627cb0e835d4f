//! Writes an excerpt out, with its tags and entities.

use std::ops::Range;

use smallvec::SmallVec;

use crate::bytes::set_bits;
use crate::simd::mask_of;

const ENTITIES: [(u8, &str); 5] = [(b'&', "&amp;"), (b'<', "&lt;"), (b'>', "&gt;"), (b'"', "&quot;"), (b'\'', "&#39;")];
const MOST_GROWTH: usize = "&quot;".len() - 1;
/// A text of so many bytes is written without first counting its entities.
const SHORT: usize = 4096;

pub struct Markup<'a> {
    pub start_tag: &'a str,
    pub end_tag: &'a str,
    pub escape_html: bool,
}

/// Part of a document, with the bytes to put tags around.
pub struct Excerpt<'a> {
    pub(super) text: &'a str,
    /// Rising, and apart from each other.
    pub(super) tagged: Tagged,
}

pub(super) type Tagged = SmallVec<[Range<usize>; 16]>;

impl Excerpt<'_> {
    /// `None` if the result would have more than `max_bytes`.
    pub fn render(&self, markup: &Markup, max_bytes: usize) -> Option<String> {
        let text = self.text;
        let mut escapes = Escapes { text: if markup.escape_html { text.as_bytes() } else { &[] }, end: 0, bits: 0 };
        let tags = self.tagged.len().checked_mul(markup.start_tag.len() + markup.end_tag.len())?;
        let mut length = text.len().checked_add(tags)?;
        match text.len() <= SHORT && length.saturating_add(SHORT * MOST_GROWTH) <= max_bytes {
            true => length += text.len() / 4,
            false => length += escapes.clone().map(|at| entity(text.as_bytes()[at]).len() - 1).sum::<usize>(),
        }
        let mut out = (length <= max_bytes).then(|| String::with_capacity(length))?;
        let (mut escape, mut done) = (escapes.next().unwrap_or(usize::MAX), 0);
        let tags = self.tagged.iter().flat_map(|bytes| [(bytes.start, markup.start_tag), (bytes.end, markup.end_tag)]);
        tags.chain([(text.len(), "")]).for_each(
            #[inline(always)]
            |(end, tag)| {
                while escape < end {
                    out.extend([&text[done..escape], entity(text.as_bytes()[escape])]);
                    (done, escape) = (escape + 1, escapes.next().unwrap_or(usize::MAX));
                }
                out.push_str(&text[done..end]);
                out.push_str(tag);
                done = end;
            },
        );
        Some(out)
    }
}

/// The places of the bytes that have an entity.
#[derive(Clone)]
struct Escapes<'a> {
    text: &'a [u8],
    /// Those still to come among the 64 bytes before `end`.
    bits: u64,
    end: usize,
}

impl Iterator for Escapes<'_> {
    type Item = usize;

    fn next(&mut self) -> Option<usize> {
        while self.bits == 0 && self.end < self.text.len() {
            (self.bits, self.end) = (needing_escape(self.text, self.end), self.end + 64);
        }
        let bit = set_bits(self.bits).next()?;
        self.bits ^= 1 << bit;
        Some(self.end - 64 + bit)
    }
}

/// A bit for each of the 64 bytes from `start`.
fn needing_escape(text: &[u8], start: usize) -> u64 {
    let mut padded = [0; 64];
    // The last block overlaps the one before, which is faster than padding it.
    let (block, overlap) = match text[..text.len().min(start + 64)].last_chunk::<64>() {
        Some(block) => (block, (start + 64).saturating_sub(text.len())),
        None => {
            padded[..text.len()].copy_from_slice(text);
            (&padded, 0)
        }
    };
    mask_of(block.map(|own| ENTITIES.iter().fold(false, |any, &(byte, _)| any | (own == byte)))) >> overlap
}

fn entity(byte: u8) -> &'static str {
    ENTITIES.iter().find(|&&(own, _)| own == byte).expect("the byte needs escaping").1
}
