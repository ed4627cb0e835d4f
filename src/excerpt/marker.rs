//! Finds the words of a text that a query asks for, whether or not the whole query matches.
//!
//! Negated words are left out, and so are a phrase's words where they stand outside it.

use std::ops::Range;

use super::Hit;
use super::roles::{Role, Roles};
use crate::interrupt;
use crate::pattern::{Fields, Node, Pattern, PhraseFinder, Place};
use crate::text::{Analyzer, Beginnings, Outline};

pub(super) struct Marker {
    analyzer: Analyzer,
    beginnings: Beginnings,
    roles: Roles,
    chains: Vec<Chain>,
    /// The words of the value that chains may need.
    links: Vec<Link>,
}

/// A phrase, or a synonym of several words.
struct Chain {
    /// Each with its unit.
    terms: Vec<(String, usize)>,
    fields: Fields,
    slop: u32,
}

struct Link {
    place: Place,
    bytes: Range<usize>,
    role: Role,
}

impl Link {
    #[inline(always)]
    fn hit(&self, first_word: usize) -> Option<Hit> {
        let start = first_word + self.place.position as usize;
        let (words, bytes) = (start..start + self.place.span as usize, self.bytes.clone());
        self.role.unit.map(|unit| Hit { words, bytes, unit: unit as usize })
    }
}

impl Marker {
    pub fn new(analyzer: Analyzer, pattern: &Pattern) -> Self {
        let (mut roles, mut chains) = (Roles::new(analyzer, pattern.units.len()), Vec::new());
        let mut is_known = vec![false; pattern.units.len()];
        pattern.root.for_each_scoring(1.0, &mut |node, _| match *node {
            Node::Phrase { ref units, slop } => {
                let terms = pattern.phrase_terms(units).map(String::from).zip(units.iter().copied()).collect();
                chains.push(Chain { terms, fields: pattern.phrase_fields(units), slop });
            }
            Node::Unit(number) if !std::mem::replace(&mut is_known[number], true) => {
                let unit = &pattern.units[number];
                roles.add_unit(number, unit);
                chains.extend(unit.sequences().map(|terms| {
                    let terms = terms.iter().map(|term| (term.clone(), number)).collect();
                    Chain { terms, fields: unit.fields, slop: 0 }
                }));
            }
            _ => {}
        });
        chains.iter().flat_map(|chain| &chain.terms).for_each(|(term, _)| _ = roles.number(term));
        Marker { analyzer, beginnings: roles.beginnings(), roles, chains, links: Vec::new() }
    }

    /// Adds the words of the value `text[from..]` to the outline, and those to mark to `hits`.
    pub fn mark(&mut self, field: usize, text: &str, from: usize, outline: &mut Outline, hits: &mut Vec<Hit>) {
        let first_word = outline.count();
        self.analyzer.skim(
            text,
            from,
            &self.beginnings,
            outline,
            #[inline(always)]
            |word, packed| {
                let role = self.roles.of(word.text, packed, field);
                let link = Link { place: Place { position: word.position, span: word.span }, bytes: word.range, role };
                if self.chains.is_empty() {
                    hits.extend(link.hit(first_word));
                } else if role.term.or(role.unit).is_some() {
                    self.links.push(link);
                }
            },
        );
        if !self.links.is_empty() {
            self.mark_chains(field);
            hits.extend(self.links.drain(..).filter_map(|link| link.hit(first_word)));
        }
    }

    fn mark_chains(&mut self, field: usize) {
        let mut finder = PhraseFinder::default();
        for Chain { terms, slop, .. } in self.chains.iter().filter(|chain| chain.fields >> field & 1 == 1) {
            finder.find(terms.iter().map(|(term, _)| term.as_str()), *slop, field, &mut |term, _, places| {
                let term = Some(self.roles.number(term));
                places.extend(self.links.iter().filter(|word| word.role.term == term).map(|word| word.place));
            });
            for words in finder.matches() {
                interrupt::check();
                for (place, &(_, unit)) in words.zip(terms.iter().rev()) {
                    let at = self.links.partition_point(|word| word.place < place);
                    self.links[at].role.unit.get_or_insert(unit as u32);
                }
            }
        }
    }
}
