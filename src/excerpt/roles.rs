//! What a query makes of each word.

use std::hash::BuildHasher;

use foldhash::fast::FixedState;
use foldhash::{HashMap, HashMapExt};
use smallvec::SmallVec;

use crate::interrupt;
use crate::pattern::{Fields, Speller, Unit};
use crate::text::{Analyzer, Beginnings, Packed};

const REMEMBERED: usize = 64;

#[derive(Clone, Copy, Default)]
pub(super) struct Role {
    /// The number of the word's term, if the query has that.
    pub term: Option<u32>,
    /// The first unit that the word stands for on its own.
    pub unit: Option<u32>,
}

struct Term {
    number: u32,
    /// The units that have it, with their fields.
    units: SmallVec<[(u32, Fields); 2]>,
}

pub(super) struct Roles {
    analyzer: Analyzer,
    terms: HashMap<String, Term>,
    /// Admits the words that may have one of the terms.
    roots: Beginnings,
    spellers: Vec<(Speller, (u32, Fields))>,
    /// The words that were met lately, each in one field. The same few come up in all the texts of a search.
    remembered: Box<[(Packed, usize, Role)]>,
}

impl Roles {
    pub fn new(analyzer: Analyzer, units: usize) -> Self {
        let (terms, remembered) = (HashMap::with_capacity(units), vec![Default::default(); REMEMBERED].into());
        Roles { analyzer, terms, roots: Beginnings::default(), spellers: Vec::new(), remembered }
    }

    pub fn add_unit(&mut self, number: usize, unit: &Unit) {
        let own = (number as u32, unit.fields);
        for term in unit.terms() {
            let units = &mut self.term(term).units;
            if units.iter().fold(unit.fields, |new, (_, known)| new & !known) != 0 {
                units.push(own);
            }
        }
        self.spellers.extend(unit.spellers().map(|speller| (speller, own)));
    }

    /// The number of a term, which is added if it is new.
    pub fn number(&mut self, term: &str) -> u32 {
        self.term(term).number
    }

    fn term(&mut self, term: &str) -> &mut Term {
        let number = self.terms.len() as u32;
        self.terms.entry(term.into()).or_insert_with(|| {
            self.roots.add(self.analyzer.root(term));
            Term { number, units: SmallVec::new() }
        })
    }

    /// Admits every word that has a role.
    pub fn beginnings(&self) -> Beginnings {
        let mut all = self.roots.clone();
        self.spellers.iter().for_each(|(speller, _)| all.add(if speller.typos == 0 { &speller.word } else { "" }));
        all
    }

    /// The role of a folded word in a field.
    #[inline(always)]
    pub fn of(&mut self, word: &str, packed: Option<Packed>, field: usize) -> Role {
        let Some(packed) = packed else { return self.work_out(word, field) };
        let slot = FixedState::default().hash_one(packed) as usize % REMEMBERED;
        if !matches!(self.remembered[slot], (known, own, _) if known == packed && own == field) {
            self.remembered[slot] = (packed, field, self.work_out(word, field));
        }
        self.remembered[slot].2
    }

    #[inline(never)]
    fn work_out(&self, word: &str, field: usize) -> Role {
        interrupt::check();
        let term = self.roots.admits(word).then(|| self.terms.get(&*self.analyzer.term(word))).flatten();
        let spelled = self.spellers.iter().filter(|(speller, _)| speller.admits(word).is_some()).map(|(_, unit)| unit);
        let mut units = term.iter().flat_map(|term| &term.units).chain(spelled);
        let unit = units.find(|(_, fields)| fields >> field & 1 == 1).map(|&(unit, _)| unit);
        Role { term: term.map(|term| term.number), unit }
    }
}
