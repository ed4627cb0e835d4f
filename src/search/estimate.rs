//! What a view tells the planner and `bm25_info` without searching.

use super::View;
use crate::pattern::{Form, Node, Pattern, Unit};

/// The share of rows that a prefix, and a typo, are taken to add to a word's. Counting them would take a search.
const PREFIX_SHARE: f64 = 0.01;
const TYPO_SHARE: f64 = 0.0005;
/// The least share of the rows with a phrase's rarest word that are taken to have the phrase.
const PHRASE_SHARE: f64 = 0.02;

impl View {
    pub fn live_rows(&self) -> u64 {
        self.segments.iter().map(|segment| u64::from(segment.live_rows())).sum::<u64>() + self.rows.len() as u64
    }

    /// Words in a row, over all fields.
    pub fn average_length(&self) -> f64 {
        let stored = self.segments.iter().map(|segment| (segment.words(), segment.rows().into()));
        let logged = self.rows.iter().map(|row| (row.lengths().iter().copied().map(u64::from).sum(), 1));
        let (words, rows) = stored.chain(logged).fold((0, 0), |all, own: (u64, u64)| (all.0 + own.0, all.1 + own.1));
        words as f64 / rows.max(1) as f64
    }

    /// Distinct terms. One that only dead rows have counts until a merge drops them.
    pub fn terms(&self) -> u64 {
        let logged: foldhash::HashSet<_> = self.rows.iter().flat_map(|row| row.entries().map(|own| own.term)).collect();
        let is_new = |term: &&&[u8]| self.segments.iter().all(|segment| segment.term(term).is_none());
        crate::segment::distinct_terms(&self.segments) + logged.iter().filter(is_new).count() as u64
    }

    /// About how many rows match, as if words occurred independently.
    pub fn estimate(&self, pattern: &Pattern) -> f64 {
        let stored: u64 = self.segments.iter().map(|segment| u64::from(segment.rows())).sum();
        let rows = (stored + self.rows.len() as u64).max(1) as f64;
        let shares: Vec<f64> = pattern.units.iter().map(|unit| self.unit_share(unit, rows)).collect();
        share(&pattern.root, &shares) * self.live_rows() as f64
    }

    fn unit_share(&self, unit: &Unit, rows: f64) -> f64 {
        crate::interrupt::check();
        let of_term = |term: &String| {
            let stored = self.segments.iter().filter_map(|segment| segment.term(term.as_bytes()));
            let logged = self.rows.iter().filter(|row| row.entries_of(term).any(|entry| entry.is_in(unit))).count();
            (stored.map(|term| term.counts.term.rows_in(unit.fields)).sum::<u64>() + logged as u64) as f64 / rows
        };
        any(unit.forms.iter().map(|form| match form {
            Form::Term(term) => of_term(term),
            Form::Written { prefix: true, .. } => PREFIX_SHARE,
            Form::Written { .. } => TYPO_SHARE,
            Form::Sequence(terms) => phrase(terms.iter().map(of_term)),
        }))
    }
}

fn any(shares: impl Iterator<Item = f64>) -> f64 {
    1.0 - shares.map(|share| 1.0 - share.min(1.0)).product::<f64>()
}

fn phrase(shares: impl Iterator<Item = f64>) -> f64 {
    let (product, least) = shares.fold((1.0, 1.0), |(product, least), share: f64| (product * share, share.min(least)));
    product.max(least * PHRASE_SHARE)
}

fn share(node: &Node, units: &[f64]) -> f64 {
    let mut shares: Vec<f64> = node.children().iter().map(|child| share(child, units)).collect();
    match *node {
        Node::Unit(unit) => units[unit],
        Node::Phrase { .. } => phrase(node.units().iter().map(|&unit| units[unit])),
        Node::AtLeast { count: 0, .. } => 1.0,
        Node::AtLeast { count, .. } if count > shares.len() => 0.0,
        Node::AtLeast { count, .. } => {
            // The likeliest way: the commonest children but one, and any of the rest.
            shares.sort_unstable_by(|a, b| b.total_cmp(a));
            shares[..count - 1].iter().product::<f64>() * any(shares[count - 1..].iter().copied())
        }
        Node::First(_) | Node::Boost(..) => any(shares.into_iter()),
        Node::Not(_) => 1.0 - shares[0],
    }
}
