//! Finds the words of a text that a query asks for, whether or not the whole query matches.
//!
//! Negated words are left out, and so are a phrase's words where they stand outside it. Most words are passed over by
//! their first letters, and the rest are stemmed once for all the texts of a search.

use std::ops::Range;

use foldhash::HashMap;
use smallvec::SmallVec;

use crate::interrupt;
use crate::pattern::{Fields, Node, Pattern, PhraseFinder, Place, Speller};
use crate::text::Analyzer;

const MOST_REMEMBERED: usize = 10_000;
/// With more terms than this, a word is stemmed sooner than compared with them all.
const MOST_ROOTS: usize = 32;

pub(super) struct Marker {
    analyzer: Analyzer,
    /// The fields of each unit.
    fields: Vec<Fields>,
    terms: HashMap<String, Role>,
    spellers: Vec<(Speller, usize)>,
    chains: Vec<Chain>,
    /// A word can have one of the terms only if it begins with one of these.
    roots: Vec<Box<str>>,
    /// Whether a word with this first byte can have a role.
    initials: [bool; 256],
    remembered: HashMap<Box<str>, Role>,
    candidates: Vec<Candidate>,
}

/// What the query makes of a word.
#[derive(Clone, Default)]
struct Role {
    /// The number of its term, if the query has that.
    term: Option<usize>,
    /// The units that it stands for on its own: in each field, the first.
    units: SmallVec<[usize; 2]>,
}

/// A phrase, or a synonym of several words.
struct Chain {
    /// Each with its unit.
    terms: Vec<(String, usize)>,
    slop: u32,
}

struct Candidate {
    place: Place,
    term: Option<usize>,
    unit: Option<usize>,
}

impl Role {
    fn add(&mut self, unit: usize, fields: &[Fields]) {
        if fields[unit] & !self.units.iter().fold(0, |all, &known| all | fields[known]) != 0 {
            self.units.push(unit);
        }
    }
}

impl Marker {
    pub fn new(analyzer: Analyzer, pattern: &Pattern) -> Self {
        let fields: Vec<_> = pattern.units.iter().map(|unit| unit.fields).collect();
        let (mut terms, mut spellers, mut chains) = (HashMap::<String, Role>::default(), Vec::new(), Vec::new());
        let mut is_known = vec![false; fields.len()];
        pattern.root.for_each_scoring(1.0, &mut |node, _| match *node {
            Node::Phrase { ref units, slop } => {
                let terms = pattern.phrase_terms(units).map(String::from).zip(units.iter().copied());
                chains.push(Chain { terms: terms.collect(), slop });
            }
            Node::Unit(number) if !std::mem::replace(&mut is_known[number], true) => {
                let unit = &pattern.units[number];
                unit.terms().for_each(|term| terms.entry(term.into()).or_default().add(number, &fields));
                spellers.extend(unit.spellers().map(|speller| (speller, number)));
                let link = |term: &String| (term.clone(), number);
                chains.extend(unit.sequences().map(|terms| Chain { terms: terms.iter().map(link).collect(), slop: 0 }));
            }
            _ => {}
        });
        for (term, _) in chains.iter().flat_map(|chain| &chain.terms) {
            terms.entry(term.clone()).or_default();
        }
        terms.values_mut().zip(0..).for_each(|(role, number)| role.term = Some(number));

        let roots: Vec<Box<str>> = match terms.len() + spellers.len() <= MOST_ROOTS {
            true => terms.keys().map(|term| analyzer.root(term).into()).collect(),
            false => vec!["".into()],
        };
        let mut initials = [!spellers.is_empty() || roots.iter().any(|root| root.is_empty()); 256];
        roots.iter().filter_map(|root| root.bytes().next()).for_each(|byte| initials[usize::from(byte)] = true);
        let (remembered, candidates) = (HashMap::default(), Vec::new());
        Marker { analyzer, fields, terms, spellers, chains, roots, initials, remembered, candidates }
    }

    /// Gives the bytes of each word of one value. Returns the places to mark, rising, each with a unit that wants it.
    pub fn mark(
        &mut self,
        field: usize,
        text: &str,
        mut each_word: impl FnMut(Range<usize>),
    ) -> impl Iterator<Item = (Place, usize)> {
        self.candidates.clear();
        let analyzer = self.analyzer;
        analyzer.split(text, |word| {
            if self.initials[usize::from(word.text.as_bytes()[0])] {
                self.consider(word.text, field, Place { position: word.position, span: word.span });
            }
            if word.span == 1 {
                each_word(word.range);
            }
        });
        self.mark_chains(field);
        self.candidates.iter().filter_map(|candidate| Some((candidate.place, candidate.unit?)))
    }

    #[inline(never)]
    fn consider(&mut self, word: &str, field: usize, place: Place) {
        // Short enough that a call to compare them would cost more than the loop.
        let begins_with = |root: &str| root.len() <= word.len() && root.bytes().zip(word.bytes()).all(|(a, b)| a == b);
        if !self.roots.iter().any(|root| begins_with(root)) && self.spelled(word).next().is_none() {
            return;
        }
        let role = match self.remembered.get(word) {
            Some(role) => role,
            None => {
                if self.remembered.len() == MOST_REMEMBERED {
                    self.remembered.clear();
                }
                let role = self.role_of(word);
                self.remembered.entry(word.into()).or_insert(role)
            }
        };
        let unit = role.units.iter().copied().find(|&unit| self.fields[unit] >> field & 1 == 1);
        if role.term.or(unit).is_some() {
            self.candidates.push(Candidate { place, term: role.term, unit });
        }
    }

    fn role_of(&self, word: &str) -> Role {
        interrupt::check();
        let mut role = self.terms.get(&*self.analyzer.term(word)).cloned().unwrap_or_default();
        self.spelled(word).for_each(|unit| role.add(unit, &self.fields));
        role
    }

    /// The units that the word completes or corrects.
    fn spelled(&self, word: &str) -> impl Iterator<Item = usize> {
        self.spellers.iter().filter(move |(speller, _)| speller.admits(word).is_some()).map(|&(_, unit)| unit)
    }

    fn mark_chains(&mut self, field: usize) {
        let mut finder = PhraseFinder::default();
        for Chain { terms, slop } in self.chains.iter().filter(|chain| self.fields[chain.terms[0].1] >> field & 1 == 1)
        {
            finder.find(terms.iter().map(|(term, _)| term.as_str()), *slop, field, &mut |term, _, places| {
                let term = self.terms[term].term;
                places.extend(self.candidates.iter().filter(|word| word.term == term).map(|word| word.place));
            });
            for words in finder.matches() {
                interrupt::check();
                for (place, &(_, unit)) in words.zip(terms.iter().rev()) {
                    let at = self.candidates.partition_point(|word| word.place < place);
                    self.candidates[at].unit.get_or_insert(unit);
                }
            }
        }
    }
}
