//! Compiles the text of one builder.
//!
//! Each typed word is one node. Where several words can be found as one (Wi-Fi as wifi, New York as NYC), each of them
//! falls back on that one for its share of the score. Counting words, and requiring all, then need no special case.

use std::cell::OnceCell;
use std::ops::Range;

use foldhash::HashMap;

use super::compile::{Compiled, Compiler, Content, all_of, any_of, at_least, boosted, check_length, never, optional};
use super::{MAX_PARTS, QueryError};
use crate::interrupt;
use crate::pattern::{Fields, Form, Node, Unit};
use crate::text::{Analyzer, is_unspaced, typos_allowed};

/// A phrase with more ways to join its hyphenated words is tried with none joined and with all.
const MOST_SPELLINGS: usize = 64;

struct Typed {
    text: String,
    positions: Range<usize>,
    analyzer: Analyzer,
    /// Stop words seldom need theirs.
    term: OnceCell<String>,
}

impl Typed {
    fn term(&self) -> &String {
        self.term.get_or_init(|| self.analyzer.term(&self.text).into_owned())
    }
}

/// Another way to find the words at some positions.
struct Alternative {
    positions: Range<usize>,
    unit: Unit,
}

pub(super) struct Words<'a, 'c> {
    compiler: &'a mut Compiler<'c>,
    fields: Fields,
    /// One for each position.
    words: Vec<Typed>,
    /// Hyphenated words written as one.
    joined: Vec<Typed>,
    /// Neighbouring clusters of an unspaced script.
    pairs: Vec<Typed>,
}

/// The nodes for a text whose order does not matter.
struct Nodes {
    /// Each with its position.
    words: Vec<(usize, Node)>,
    pairs: Vec<Node>,
    /// Pairs that a text need not have, because it may have a synonym there.
    replaceable_pairs: Vec<Node>,
    content: Content,
}

impl<'a, 'c> Words<'a, 'c> {
    pub fn of(compiler: &'a mut Compiler<'c>, text: &str, fields: Fields) -> Result<Self, QueryError> {
        check_length(text)?;
        let analyzer = compiler.context.analyzer;
        let (mut words, mut joined, mut pairs) = (Vec::new(), Vec::new(), Vec::new());
        let count = analyzer.split(text, |word| {
            let start = word.position as usize;
            let list = match word.span {
                _ if start >= MAX_PARTS => return,
                1 => &mut words,
                _ if is_unspaced(word.text) => &mut pairs,
                _ => &mut joined,
            };
            let positions = start..start + word.span as usize;
            list.push(Typed { text: word.text.into(), positions, analyzer, term: OnceCell::new() });
        });
        if count as usize > MAX_PARTS {
            return Err(QueryError::TooLarge);
        }
        Ok(Words { compiler, fields, words, joined, pairs })
    }

    pub fn any(mut self, min_match: usize, typos: i32) -> Result<Compiled, QueryError> {
        let Nodes { words, mut pairs, replaceable_pairs, content } = self.nodes(typos, false)?;
        pairs.extend(replaceable_pairs);
        if min_match == 1 {
            return Ok(Compiled {
                node: any_of(words.into_iter().map(|(_, node)| node).chain(pairs).collect()),
                content,
            });
        }
        let mut places = HashMap::default();
        let mut different: Vec<Vec<Node>> = Vec::new();
        for (position, node) in words {
            let place = *places.entry(self.words[position].term()).or_insert(different.len());
            different.resize_with(different.len().max(place + 1), Vec::new);
            different[place].push(node);
        }
        let enough = at_least(min_match, different.into_iter().map(any_of).collect());
        Ok(Compiled { node: with_optional(vec![enough], pairs), content })
    }

    pub fn all(mut self, typos: i32, last_is_unfinished: bool) -> Result<Compiled, QueryError> {
        let Nodes { words, pairs, replaceable_pairs, content } = self.nodes(typos, last_is_unfinished)?;
        let required: Vec<_> = words.into_iter().map(|(_, node)| node).chain(pairs).collect();
        let node = if required.is_empty() { never() } else { with_optional(required, replaceable_pairs) };
        Ok(Compiled { node, content })
    }

    pub fn phrase(self, slop: u32) -> Result<Compiled, QueryError> {
        let content = if self.words.is_empty() { Content::Nothing } else { Content::Words };
        if self.words.is_empty() || self.fields == 0 {
            return Ok(Compiled { node: never(), content });
        }
        let mut phrases = Vec::new();
        for spelling in spellings(&self.words, &self.joined) {
            let units = spelling.iter().map(|word| self.compiler.add_unit(plain_unit(word, self.fields)));
            let units = units.collect::<Result<Vec<_>, _>>()?;
            phrases.push(if let [unit] = units[..] { Node::Unit(unit) } else { Node::Phrase { units, slop } });
        }
        Ok(Compiled { node: first_of(phrases), content })
    }

    fn nodes(&mut self, typos: i32, last_is_unfinished: bool) -> Result<Nodes, QueryError> {
        let (vocabulary, fields, count) = (self.compiler.context.vocabulary, self.fields, self.words.len());
        let is_unfinished = |word: &Typed| last_is_unfinished && word.positions.end == count;
        let is_telling = |word: &Typed| is_unfinished(word) || !vocabulary.is_stop_word(word.text.as_str());
        let unit = |word: &Typed| expanded_unit(word, fields, typos, is_unfinished(word));

        let mut kept: Vec<bool> = self.words.iter().map(is_telling).collect();
        // "To-do" is no stop word, though both its parts are.
        for word in self.joined.iter().filter(|word| is_telling(word)) {
            if !self.words[word.positions.clone()].iter().any(is_telling) {
                kept[word.positions.clone()].fill(true);
            }
        }
        let only_stop_words = !kept.contains(&true);
        let content = match count {
            0 => Content::Nothing,
            _ if only_stop_words => Content::StopWords,
            _ => Content::Words,
        };
        let mut nodes = Nodes { words: Vec::new(), pairs: Vec::new(), replaceable_pairs: Vec::new(), content };
        if only_stop_words {
            kept.fill(true);
        }
        if fields == 0 {
            return Ok(nodes);
        }

        let mut units: Vec<_> = self.words.iter().zip(&kept).map(|(word, kept)| kept.then(|| unit(word))).collect();
        let mut alternatives: Vec<_> = self
            .joined
            .iter()
            .map(|word| Alternative { positions: word.positions.clone(), unit: unit(word) })
            .collect();
        let replaceable = self.add_synonyms(&mut units, &mut alternatives)?;

        let mut fallbacks: Vec<Vec<Node>> = vec![Vec::new(); if alternatives.is_empty() { 0 } else { count }];
        for Alternative { positions, unit } in alternatives {
            let sharers = positions.filter(|&position| kept[position]);
            let share = 1.0 / sharers.clone().count() as f64;
            for position in sharers {
                fallbacks[position].push(boosted(share, Node::Unit(self.compiler.add_unit(unit.clone())?)));
            }
        }
        for (position, unit) in units.into_iter().enumerate().filter_map(|(position, unit)| Some((position, unit?))) {
            let mut node = Node::Unit(self.compiler.add_unit(unit)?);
            if let Some(fallbacks) = fallbacks.get_mut(position) {
                fallbacks.insert(0, node);
                node = first_of(std::mem::take(fallbacks));
            }
            nodes.words.push((position, node));
        }
        for pair in self.pairs.iter().filter(|pair| only_stop_words || is_telling(pair)) {
            let is_replaceable = replaceable.get(pair.positions.clone()).is_some_and(|both| both.contains(&true));
            let list = if is_replaceable { &mut nodes.replaceable_pairs } else { &mut nodes.pairs };
            list.push(Node::Unit(self.compiler.add_unit(unit(pair))?));
        }
        Ok(nodes)
    }

    /// Returns which positions have a synonym, or nothing if none can.
    fn add_synonyms(
        &self,
        units: &mut [Option<Unit>],
        alternatives: &mut Vec<Alternative>,
    ) -> Result<Vec<bool>, QueryError> {
        let vocabulary = self.compiler.context.vocabulary;
        if !vocabulary.has_synonyms() {
            return Ok(Vec::new());
        }
        let mut added = 0;
        let mut add = |unit: &mut Unit, entries: Vec<&Vec<String>>| {
            added += entries.len();
            let typed = unit.forms.first().cloned();
            let forms = entries.into_iter().map(|entry| match &entry[..] {
                [term] => Form::Term(term.clone()),
                terms => Form::Sequence(terms.to_vec()),
            });
            unit.forms.extend(forms.filter(|form| Some(form) != typed.as_ref()));
            if added > MAX_PARTS { Err(QueryError::TooLarge) } else { Ok(()) }
        };
        for (word, alternative) in self.joined.iter().zip(&mut *alternatives) {
            for (_, entries) in vocabulary.synonyms(std::slice::from_ref(word.term())) {
                add(&mut alternative.unit, entries)?;
            }
        }
        let terms: Vec<String> = self.words.iter().map(|word| word.term().clone()).collect();
        let mut replaceable = vec![false; terms.len()];
        for start in 0..terms.len() {
            interrupt::check();
            for (length, entries) in vocabulary.synonyms(&terms[start..]) {
                let positions = start..start + length;
                replaceable[positions.clone()].fill(true);
                if length == 1 {
                    units[start].as_mut().map_or(Ok(()), |unit| add(unit, entries))?;
                } else {
                    let mut unit =
                        Unit { label: terms[positions.clone()].join(" "), fields: self.fields, forms: vec![] };
                    add(&mut unit, entries)?;
                    alternatives.push(Alternative { positions, unit });
                }
            }
        }
        Ok(replaceable)
    }
}

fn plain_unit(word: &Typed, fields: Fields) -> Unit {
    Unit { label: word.term().clone(), fields, forms: vec![Form::Term(word.term().clone())] }
}

fn expanded_unit(word: &Typed, fields: Fields, typos: i32, is_unfinished: bool) -> Unit {
    let mut unit = plain_unit(word, fields);
    let typos = if typos == 0 { 0 } else { typos_allowed(&word.text).min(typos as u8) };
    // Han, kana and Hangul are typed a whole cluster at a time. Thai has marks still to come.
    let prefix = is_unfinished && !(is_unspaced(&word.text) && word.text.as_str() >= "\u{3000}");
    if prefix || typos > 0 {
        unit.label = format!("{}{}{}", word.text, if prefix { "*" } else { "" }, if typos > 0 { "~" } else { "" });
        unit.forms.push(Form::Written { word: word.text.clone(), typos, prefix });
    }
    unit
}

fn first_of(mut nodes: Vec<Node>) -> Node {
    if nodes.len() == 1 { nodes.remove(0) } else { Node::First(nodes) }
}

fn with_optional(mut required: Vec<Node>, extras: Vec<Node>) -> Node {
    if !extras.is_empty() {
        required.push(optional(extras));
    }
    all_of(required)
}

/// The ways to cover every position with a word or a joined form, starting with the words as typed.
fn spellings<'a>(words: &'a [Typed], joined: &'a [Typed]) -> Vec<Vec<&'a Typed>> {
    let starting_at = |position: usize| {
        let from = joined.partition_point(|word| word.positions.start < position);
        joined[from..].iter().take_while(move |word| word.positions.start == position)
    };
    let mut finished = Vec::new();
    let mut unfinished: Vec<Vec<&Typed>> = vec![Vec::new()];
    while let Some(mut spelling) = unfinished.pop() {
        while let Some(word) = words.get(end_of(&spelling)) {
            for other in starting_at(word.positions.start) {
                if finished.len() + unfinished.len() + 1 >= MOST_SPELLINGS {
                    let mut all_joined = Vec::new();
                    while let Some(word) = words.get(end_of(&all_joined)) {
                        all_joined.push(starting_at(word.positions.start).last().unwrap_or(word));
                    }
                    return vec![words.iter().collect(), all_joined];
                }
                unfinished.push([&spelling[..], &[other]].concat());
            }
            spelling.push(word);
        }
        finished.push(spelling);
    }
    finished
}

fn end_of(spelling: &[&Typed]) -> usize {
    spelling.last().map_or(0, |word| word.positions.end)
}
