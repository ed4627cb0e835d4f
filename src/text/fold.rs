//! Characters: their classes, and folding away case, width and accents.

use std::cell::Cell;

use caseless::Caseless;
use unicode_general_category::{GeneralCategory as Category, get_general_category};
use unicode_normalization::char::{decompose_canonical, decompose_compatible};
use unicode_normalization::{IsNormalized, UnicodeNormalization, is_nfc_quick};

use super::{Analyzer, Language};

/// Bounds the work of ordering marks. Real text has a handful on one letter.
const MOST_MARKS: usize = 30;
const BREVE: char = '\u{306}';

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Class {
    Letter,
    Digit,
    Mark,
    /// A letter of a script that puts no spaces between words.
    Unspaced,
    Other,
}

#[inline]
pub(super) fn class(c: char) -> Class {
    use Category::*;
    match c {
        'a'..='z' => return Class::Letter,
        ' ' | '-' => return Class::Other,
        _ => {}
    }
    match get_general_category(c) {
        DecimalNumber => Class::Digit,
        UppercaseLetter | LowercaseLetter | TitlecaseLetter | ModifierLetter | OtherLetter | LetterNumber => {
            if in_unspaced_script(c) {
                Class::Unspaced
            } else {
                Class::Letter
            }
        }
        NonspacingMark | SpacingMark | EnclosingMark => Class::Mark,
        _ => Class::Other,
    }
}

/// Whether a folded word is one or two clusters of Chinese, Japanese, Korean, Thai or the like.
pub fn is_unspaced(word: &str) -> bool {
    word.chars().next().is_some_and(|c| class(c) == Class::Unspaced)
}

fn in_unspaced_script(c: char) -> bool {
    matches!(c as u32,
        0xE00..=0xEFF // Thai, Lao
        | 0x1000..=0x109F // Myanmar
        | 0x1100..=0x11FF | 0xA960..=0xA97F | 0xAC00..=0xD7FF // Hangul
        | 0x1780..=0x17FF // Khmer
        | 0x3005..=0x9FFF | 0xF900..=0xFAFF | 0x1AFF0..=0x1B16F | 0x20000..=0x3FFFF // Han, kana, Bopomofo
    )
}

/// Soft hyphens, joiners, direction marks, variation selectors and the Arabic stretching stroke.
fn is_invisible(c: char) -> bool {
    matches!(c as u32, 0x34F | 0x640 | 0x180B..=0x180F | 0xFE00..=0xFE0F | 0xE0100..=0xE01EF)
        || (get_general_category(c) == Category::Format && c != '\u{200B}')
}

/// Marks that people leave out when they type, unlike the vowels of Devanagari or Thai.
fn is_accent(c: char) -> bool {
    matches!(c as u32,
        0x300..=0x36F | 0x483..=0x489 | 0x1AB0..=0x1AFF | 0x1DC0..=0x1DFF | 0x20D0..=0x20FF | 0xFE20..=0xFE2F
        | 0x591..=0x7FF | 0x897..=0x8FF // Hebrew, Arabic, Syriac
    ) && !('\u{780}'..='\u{7FF}').contains(&c) // Thaana and N'Ko spell with theirs.
        && class(c) == Class::Mark
}

/// What is typed for the letters whose accent Unicode does not set apart.
fn plain_spelling(c: char) -> Option<&'static str> {
    Some(match c {
        'æ' => "ae",
        'œ' => "oe",
        'ð' | 'đ' => "d",
        'ħ' => "h",
        'ı' => "i",
        'ł' => "l",
        'ø' => "o",
        'ŧ' => "t",
        'ٱ' => "ا",
        'ى' => "ي",
        'ة' => "ه",
        _ => return None,
    })
}

/// A folded letter without its accents.
pub(super) fn base_letter(c: char) -> char {
    if c.is_ascii() {
        return c;
    }
    let mut parts = (None, false);
    decompose_canonical(c, |part| match parts.0 {
        None => parts.0 = Some(part),
        Some(base) => parts.1 |= !is_dropped(base, part),
    });
    let base = parts.0.filter(|_| !parts.1).unwrap_or(c);
    plain_spelling(base).and_then(|plain| plain.chars().next()).unwrap_or(base)
}

fn is_dropped(base: char, mark: char) -> bool {
    is_accent(mark) && !(mark == BREVE && matches!(base, 'и' | 'у'))
}

/// The length of the first character of `text` with all that may combine with it, which folds on its own.
pub(super) fn segment_length(text: &str) -> usize {
    let boundary = text.char_indices().enumerate().skip(1).find(|&(n, (_, c))| n > MOST_MARKS || !combines(c));
    boundary.map_or(text.len(), |(_, (at, _))| at)
}

fn combines(c: char) -> bool {
    if matches!(c as u32, ..0x300 | 0x400..=0x482 | 0x4E00..=0x9FFF | 0xAC00..=0xD7A3) {
        return c == '\u{AD}';
    }
    let mut first = None;
    decompose_compatible(c, |part| _ = first.get_or_insert(part));
    let first = first.unwrap_or(c);
    class(first) == Class::Mark || is_invisible(c) || is_nfc_quick([first].into_iter()) == IsNormalized::Maybe
}

thread_local! {
    /// Characters that lately folded to a single one, by `Analyzer::memo_key`. Made on first use, as ASCII needs none.
    static FOLDED: &'static [Cell<(u32, char)>; 2048] = Box::leak(Box::new([const { Cell::new((0, '\0')) }; _]));
}

impl Analyzer {
    /// Whether `I` folds to `ı`.
    pub(super) fn has_dotless_i(self) -> bool {
        self.keep_accents && self.language == Language::Turkish
    }

    fn memo_key(self, c: char) -> u32 {
        c as u32 | u32::from(self.keep_accents) << 24 | u32::from(self.has_dotless_i()) << 25
    }

    /// Replaces `folded` by one segment (see `segment_length`) in NFKC, without case and perhaps without accents.
    pub(super) fn fold(self, segment: &str, folded: &mut String) {
        folded.clear();
        let Some(c) = only_char(segment) else { return self.fold_afresh(segment, folded) };
        if matches!(c as u32, 0x4E00..=0x9FFF | 0xAC00..=0xD7A3) {
            return folded.push(c);
        }
        FOLDED.with(|memo| {
            let slot = &memo[c as usize % memo.len()];
            match slot.get() {
                (key, known) if key == self.memo_key(c) => folded.push(known),
                _ => {
                    self.fold_afresh(segment, folded);
                    if let Some(result) = only_char(folded) {
                        slot.set((self.memo_key(c), result));
                    }
                }
            }
        });
    }

    fn fold_afresh(self, segment: &str, folded: &mut String) {
        // NFKC would make "Java™" one word, and "ʼ" is a letter only in name.
        let spaced = segment.chars().map(|c| if matches!(c, '™' | '℠' | 'ʼ') { ' ' } else { c });
        let cased = spaced.nfkc().filter(|&c| !is_invisible(c)).map(|c| match c {
            'I' if self.has_dotless_i() => 'ı',
            'İ' => 'i',
            c => c,
        });
        let mut base = ' ';
        for c in cased.nfd().default_case_fold().nfkd() {
            match plain_spelling(c) {
                _ if self.keep_accents => folded.push(c),
                Some(plain) => folded.push_str(plain),
                None if is_dropped(base, c) => continue,
                None => folded.push(c),
            }
            base = c;
        }
        if !folded.is_ascii() {
            *folded = folded.nfc().collect();
        }
    }

    /// Writes German `ae`, `oe` and `ue` as their umlauts fold. "Feuer" and "Quelle" have none.
    pub(super) fn fold_umlauts(self, word: &str, folded: &mut String) {
        folded.clear();
        for c in word.chars() {
            let mut before = folded.chars().rev();
            let umlaut = match (c, before.next()) {
                ('e', Some('a')) => 'ä',
                ('e', Some('o')) => 'ö',
                ('e', Some('u')) if !before.next().is_some_and(|c| "aeiouyäöüq".contains(c)) => 'ü',
                _ => {
                    folded.push(c);
                    continue;
                }
            };
            if self.keep_accents {
                folded.pop();
                folded.push(umlaut);
            }
        }
    }
}

/// If not, `fold_umlauts` would change nothing.
pub(super) fn may_spell_umlaut(word: &str) -> bool {
    word.as_bytes().windows(2).any(|pair| matches!(pair, [b'a' | b'o' | b'u', b'e']))
}

fn only_char(text: &str) -> Option<char> {
    let mut chars = text.chars();
    chars.next().filter(|_| chars.next().is_none())
}
