//! Stop words and synonyms. Both act on queries only, so they change with no REINDEX.

use foldhash::{HashMap, HashSet};

use crate::interrupt;
use crate::text::{Analyzer, is_unspaced};

/// One spelling of a synonym, as terms.
type Entry = Vec<String>;

pub struct Vocabulary {
    analyzer: Analyzer,
    stop_words: HashSet<Box<str>>,
    groups: Vec<Vec<Entry>>,
    /// The entries by their terms, with the root first.
    trie: Vec<Branch>,
}

#[derive(Default)]
struct Branch {
    next: HashMap<String, usize>,
    /// The groups of the entry that ends here.
    groups: Vec<usize>,
}

impl Vocabulary {
    /// With the stop words of the analyser's language.
    pub fn standard(analyzer: Analyzer) -> Vocabulary {
        let (words, reversing) = analyzer.language.stop_words();
        let mut vocabulary = Vocabulary::with_stop_words(analyzer, words.lines());
        analyzer.split(reversing, |word| _ = vocabulary.stop_words.remove(word.text));
        vocabulary
    }

    pub fn with_stop_words<'a>(analyzer: Analyzer, words: impl IntoIterator<Item = &'a str>) -> Vocabulary {
        let mut stop_words = HashSet::default();
        for text in words {
            // Of "的话", only the pair is meant.
            let mut last = None;
            analyzer.split(text, |word| {
                if !is_unspaced(word.text) || word.span > 1 {
                    stop_words.insert(word.text.into());
                }
                last = Some(word.text.into()).filter(|_| word.position == 0 && word.span == 1);
            });
            stop_words.extend(last);
        }
        Vocabulary { analyzer, stop_words, groups: Vec::new(), trie: vec![Branch::default()] }
    }

    /// Adds a group of texts that mean the same.
    pub fn add_synonyms<'a>(&mut self, texts: impl IntoIterator<Item = &'a str>) {
        let mut group = Vec::new();
        for text in texts {
            interrupt::check();
            let (mut apart, mut joined) = (Entry::new(), Entry::new());
            self.analyzer.split(text, |word| {
                let term = self.analyzer.term(word.text).into_owned();
                if word.span == 1 {
                    apart.push(term);
                } else if word.position == 0 && !is_unspaced(word.text) {
                    joined = vec![term; word.span as usize];
                }
            });
            // An entry that is one hyphenated word is also that word written as one.
            joined.truncate(usize::from(joined.len() == apart.len()));
            group.extend([apart, joined].into_iter().filter(|entry| !entry.is_empty()));
        }
        for entry in &group {
            let end = entry.iter().fold(0, |branch, term| {
                let count = self.trie.len();
                let next = *self.trie[branch].next.entry(term.clone()).or_insert(count);
                self.trie.resize_with(count.max(next + 1), Branch::default);
                next
            });
            self.trie[end].groups.push(self.groups.len());
        }
        self.groups.push(group);
    }

    pub fn is_stop_word(&self, word: &str) -> bool {
        self.stop_words.contains(word)
    }

    pub(super) fn has_synonyms(&self) -> bool {
        !self.groups.is_empty()
    }

    /// For each entry that `terms` starts with: its length, and the entries of its groups in a fixed order.
    pub(super) fn synonyms<'a>(&'a self, terms: &'a [String]) -> impl Iterator<Item = (usize, Vec<&'a Entry>)> {
        let known = terms.iter().zip(1..).scan(&self.trie[0], |branch, (term, length)| {
            *branch = &self.trie[*branch.next.get(term)?];
            Some((length, &branch.groups))
        });
        known.filter(|(_, groups)| !groups.is_empty()).map(|(length, groups)| {
            let mut entries: Vec<_> = groups.iter().flat_map(|&group| &self.groups[group]).collect();
            entries.sort_unstable();
            entries.dedup();
            (length, entries)
        })
    }
}
