//! Turns a query into a pattern for one index.
//!
//! Nested conjunctions and disjunctions are flattened and stop words are dropped across them, so that queries with one
//! meaning have one pattern, and so the same scores.

use std::hash::BuildHasher;

use foldhash::fast::FixedState;
use hashbrown::HashTable;

use super::words::Words;
use super::{Expr, MAX_BOOST, MAX_BYTES, MAX_PARTS, Query, QueryError, Vocabulary, search_box};
use crate::interrupt;
use crate::pattern::{Fields, Node, Pattern, Unit};
use crate::text::Analyzer;

pub struct Context<'a> {
    pub analyzer: Analyzer,
    pub vocabulary: &'a Vocabulary,
    /// The names of all the index's text fields, in order.
    pub field_names: &'a [String],
    pub searched: Fields,
}

impl Context<'_> {
    /// The fields with this name, or failing that, with this name in another case.
    pub(super) fn fields_named(&self, name: &str) -> Option<Fields> {
        let matching = |same: fn(&str, &str) -> bool| {
            let named = self.field_names.iter().enumerate().filter(|(_, field)| same(field, name));
            named.map(|(number, _)| 1 << number).reduce(|all, one| all | one)
        };
        matching(str::eq).or_else(|| matching(str::eq_ignore_ascii_case))
    }
}

pub fn compile(query: &Query, context: &Context) -> Result<Pattern, QueryError> {
    let mut compiler = Compiler { context, units: Vec::new(), parts: 0 };
    let mut root = compiler.expr(&query.expr, context.searched, 1.0)?.node;
    let mut kept = UsedUnits { drafts: compiler.units, units: Vec::new(), numbers: HashTable::new() };
    kept.renumber(&mut root);
    Ok(Pattern { units: kept.units, root, fields: context.searched })
}

pub(super) struct Compiler<'a> {
    pub context: &'a Context<'a>,
    /// Each stands once in a node, or in none if that was dropped.
    units: Vec<Option<Unit>>,
    parts: usize,
}

pub(super) struct Compiled {
    pub node: Node,
    pub content: Content,
}

/// What a part asks for, which decides whether stop words beside it are needed.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Content {
    /// No words, or only negated or optional ones.
    Nothing,
    StopWords,
    Words,
}

impl Compiler<'_> {
    fn expr(&mut self, expr: &Expr, fields: Fields, boost: f64) -> Result<Compiled, QueryError> {
        interrupt::check();
        Ok(match expr {
            Expr::Any { text, min_match, typos } => Words::of(self, text, fields)?.any(*min_match as usize, *typos)?,
            Expr::All { text, typos } => Words::of(self, text, fields)?.all(*typos, false)?,
            Expr::Prefix { text, typos } => Words::of(self, text, fields)?.all(*typos, true)?,
            Expr::Phrase { text, slop } => Words::of(self, text, fields)?.phrase(*slop as u32)?,
            Expr::Parse { text, match_all, typos } => {
                self.expr(&search_box::parse(text, *match_all, *typos, self.context)?, fields, boost)?
            }
            Expr::And(parts) => self.group(parts, fields, boost, all_of)?,
            Expr::Or(parts) => self.group(parts, fields, boost, any_of)?,
            Expr::Not(part) => {
                Compiled { node: Node::Not(Box::new(self.expr(part, fields, boost)?.node)), content: Content::Nothing }
            }
            Expr::Optional(part) => {
                let Compiled { node, content } = self.expr(part, fields, boost)?;
                let content = if content == Content::Words { Content::Nothing } else { content };
                Compiled { node: optional(vec![node]), content }
            }
            Expr::Boost { factor, query } => {
                if boost * factor > MAX_BOOST {
                    return Err(QueryError::TooLarge);
                }
                let Compiled { node, content } = self.expr(query, fields, boost * factor.max(1.0))?;
                Compiled { node: boosted(*factor, node), content }
            }
            Expr::Field { name, query } => {
                let named = self.context.fields_named(name).ok_or_else(|| QueryError::UnknownField {
                    name: name.clone(),
                    known: self.context.field_names.to_vec(),
                })?;
                let Compiled { node, content } = self.expr(query, fields & named, boost)?;
                // Whoever writes "department:it" means it.
                Compiled { node, content: if content == Content::StopWords { Content::Words } else { content } }
            }
        })
    }

    fn group(
        &mut self,
        parts: &[Expr],
        fields: Fields,
        boost: f64,
        join: fn(Vec<Node>) -> Node,
    ) -> Result<Compiled, QueryError> {
        let mut parts = parts.iter().map(|part| self.expr(part, fields, boost)).collect::<Result<Vec<_>, _>>()?;
        let mut content = parts.iter().map(|part| part.content).max().unwrap_or(Content::Nothing);
        if content == Content::Words {
            parts.retain(|part| part.content != Content::StopWords);
        } else if content == Content::StopWords
            && parts.iter().any(|part| part.content != content && part.node != never())
        {
            // What is negated or optional must not be dropped with them.
            content = Content::Words;
        }
        Ok(Compiled { node: join(parts.into_iter().map(|part| part.node).collect()), content })
    }

    pub fn add_unit(&mut self, unit: Unit) -> Result<usize, QueryError> {
        self.parts += unit.forms.len();
        if self.parts > MAX_PARTS {
            return Err(QueryError::TooLarge);
        }
        self.units.push(Some(unit));
        Ok(self.units.len() - 1)
    }
}

pub(super) fn check_length(text: &str) -> Result<(), QueryError> {
    if text.len() > MAX_BYTES { Err(QueryError::TooLarge) } else { Ok(()) }
}

pub(super) fn never() -> Node {
    Node::AtLeast { count: 1, children: Vec::new() }
}

pub(super) fn any_of(nodes: Vec<Node>) -> Node {
    let children = flattened(nodes, |count, _| count == 1);
    at_least(1, children)
}

/// Keeps the parts beside one that can never match: they are still highlighted.
pub(super) fn all_of(nodes: Vec<Node>) -> Node {
    let children = flattened(nodes, |count, children| count == children);
    at_least(children.len(), children)
}

pub(super) fn optional(nodes: Vec<Node>) -> Node {
    Node::AtLeast { count: 0, children: flattened(nodes, |count, _| count <= 1) }
}

pub(super) fn at_least(count: usize, mut children: Vec<Node>) -> Node {
    match children.len() {
        length if length < count => never(),
        1 if count == 1 => children.remove(0),
        _ => Node::AtLeast { count, children },
    }
}

pub(super) fn boosted(factor: f64, node: Node) -> Node {
    if factor == 1.0 || node == never() { node } else { Node::Boost(factor + 0.0, Box::new(node)) }
}

fn flattened(nodes: Vec<Node>, same_kind: fn(usize, usize) -> bool) -> Vec<Node> {
    let mut flat = Vec::with_capacity(nodes.len());
    for node in nodes {
        match node {
            Node::AtLeast { count, children } if same_kind(count, children.len()) => flat.extend(children),
            node => flat.push(node),
        }
    }
    flat
}

/// Keeps one copy of each unit that the finished tree uses.
struct UsedUnits {
    drafts: Vec<Option<Unit>>,
    units: Vec<Unit>,
    numbers: HashTable<usize>,
}

impl UsedUnits {
    fn renumber(&mut self, node: &mut Node) {
        match node {
            Node::Unit(unit) => self.keep(unit),
            Node::Phrase { units, .. } => units.iter_mut().for_each(|unit| self.keep(unit)),
            Node::AtLeast { children, .. } | Node::First(children) => {
                children.iter_mut().for_each(|child| self.renumber(child));
            }
            Node::Not(child) | Node::Boost(_, child) => self.renumber(child),
        }
    }

    fn keep(&mut self, number: &mut usize) {
        let unit = self.drafts[*number].take().expect("a draft stands in one node");
        let hash = |unit: &Unit| FixedState::default().hash_one(unit);
        let units = &mut self.units;
        let entry = self.numbers.entry(hash(&unit), |&known| units[known] == unit, |&known| hash(&units[known]));
        *number = *entry.or_insert(units.len()).get();
        if *number == units.len() {
            units.push(unit);
        }
    }
}
