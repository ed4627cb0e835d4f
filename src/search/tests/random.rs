//! Random indexes, with the history of writes that made them, and random things to ask of them.

use crate::pattern::{Fields, Form, Node, Pattern, Unit};
use crate::row::{Document, Row, Schema, Tid};
use crate::score::{Parameters, Variant};
use crate::search::View;
use crate::segment::{Builder, RowSet, Segment, Source, WINDOW, merge};
use crate::text::{Analyzer, Language};
use proptest::prelude::RngExt;
use proptest::test_runner::{RngAlgorithm, TestRng};
use std::collections::BTreeMap;
use std::rc::Rc;

pub const ANALYZER: Analyzer = Analyzer { language: Language::English, keep_accents: false };

/// What a `Stored` unwinds with.
pub struct Damaged;

pub struct Stored(pub Vec<u8>);

impl Source for Stored {
    fn len(&self) -> u64 {
        self.0.len() as u64
    }

    fn read(&self, offset: u64, into: &mut [u8]) {
        into.copy_from_slice(&self.0[offset as usize..][..into.len()]);
    }

    fn damaged(&self, _: &str) -> ! {
        std::panic::resume_unwind(Box::new(Damaged))
    }
}

pub fn open(bytes: Vec<u8>) -> Segment {
    Segment::open(Rc::new(Stored(bytes)))
}

/// Column 0 has one key or none, and column 1 is an array.
pub struct Index {
    pub view: View,
    pub live: BTreeMap<Tid, Row>,
}

pub struct Random {
    rng: TestRng,
    pub schema: Schema,
    analyzer: Analyzer,
    vocabulary: usize,
}

impl Random {
    pub fn new(seed: [u8; 32]) -> Self {
        let mut rng = TestRng::from_seed(RngAlgorithm::ChaCha, &seed);
        let schema = Schema { fields: rng.random_range(1..=3), columns: 2, positions: rng.random_bool(0.8) };
        let analyzer =
            if rng.random_bool(0.7) { ANALYZER } else { Analyzer { language: Language::Arabic, ..ANALYZER } };
        Self { vocabulary: 1 << rng.random_range(3..11), analyzer, rng, schema }
    }

    pub fn below(&mut self, end: usize) -> usize {
        self.rng.random_range(0..end)
    }

    pub fn chance(&mut self, chance: f64) -> bool {
        self.rng.random_bool(chance)
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }

    /// Small numbers are the likeliest, as with words.
    pub fn skewed(&mut self, end: usize) -> usize {
        (((end + 1) as f64).powf(self.rng.random()) as usize - 1).min(end - 1)
    }

    /// Stems are an edit or two apart, and each is written in several ways.
    pub fn word(&mut self) -> String {
        let number = self.skewed(self.vocabulary);
        let stem = ["b", "d", "k", "t"][number % 4].to_owned() + ["alk", "ump", "ark", "arsk"][number / 4 % 4];
        let tail = format!("{:o}", number / 16)
            .chars()
            .map(|digit| char::from(b"kbdfgpmt"[digit as usize - 48]))
            .collect::<String>();
        let stem = stem + if number < 16 { "" } else { &tail };
        if self.analyzer == ANALYZER {
            return stem + self.pick(&["", "", "s", "ing", "ed"]);
        }
        // The article is no part of the term, so that a word and its term can begin with different letters.
        let letters =
            stem.bytes().filter_map(|letter| "مادجحخذرزشصضطظعغق".chars().nth(usize::from(letter - b'a') % 17));
        self.pick(&["", "", "ال"]).chars().chain(letters).collect()
    }

    fn document(&mut self, keys: usize) -> Document {
        let mut document = Document::new();
        for field in 0..self.schema.fields {
            for _ in 0..self.pick(&[1, 1, 1, 1, 0, 2]) {
                let longest = if self.chance(0.004) { 900 } else { 6 + 8 * field };
                let words = (0..self.below(longest)).map(|_| self.word() + if self.chance(0.02) { "-" } else { " " });
                document.push_text(field, &words.collect::<String>());
            }
        }
        for column in [0, 1, 1] {
            if self.chance(if column == 0 { 0.999 } else { 0.5 }) {
                document.push_key(column, &(self.skewed(keys) as u16).to_be_bytes());
            }
        }
        document
    }

    /// One segment's bytes, with its rows. TIDs are `lane` modulo 8, so that segments overlap.
    pub fn segment(&mut self, rows: usize, lane: u64) -> (Vec<u8>, Vec<Row>) {
        let (mut builder, mut bytes, keys) =
            (Builder::new(self.analyzer, self.schema), Vec::new(), self.pick(&[3, 50, 60_000]));
        let page = |row: u64| row / 11 + if row > 3000 { u64::from(u32::MAX) - 1000 } else { 0 };
        let mut tids: Vec<Tid> = (0..rows as u64).map(|row| page(row) << 16 | (row % 11 * 8 + lane + 1)).collect();
        tids.rotate_left(self.below(rows.max(1)));
        let add = |tid| {
            let document = self.document(keys);
            let row = Row::analyze(&self.analyzer, &self.schema, tid, &document);
            if self.chance(0.5) {
                builder.add(tid, &document)
            } else {
                builder.add_row(&row)
            }
            row
        };
        let rows = tids.into_iter().map(add).collect();
        builder.finish(&mut bytes);
        (bytes, rows)
    }

    pub fn index(&mut self) -> Index {
        let (mut segments, mut live) = (Vec::<Segment>::new(), BTreeMap::new());
        for lane in 0..self.pick(&[0, 1, 1, 2, 4]) {
            let most = self.pick(&[3, 300, 4000, 4000]);
            let rows = 1 + self.below(most);
            let rows = if self.chance(0.1) { rows.next_multiple_of(WINDOW / 2) } else { rows };
            let (bytes, rows) = self.segment(rows, lane);
            live.extend(rows.into_iter().map(|row| (row.tid(), row)));
            segments.push(open(bytes));
            if self.chance(0.4) {
                let last = segments.pop().expect("one was just added");
                segments.push(self.kill_some(last, &mut live));
            }
            if self.chance(0.3) {
                let mut bytes = Vec::new();
                let rows = merge(&std::mem::take(&mut segments), &mut bytes);
                segments.extend((rows > 0).then(|| open(bytes)));
            }
        }
        let logged = self.below(20);
        let logged = self.segment(logged, 7).1;
        live.extend(logged.iter().map(|row| (row.tid(), row.clone())));
        Index { view: View { schema: self.schema, segments, rows: logged.into_iter().map(Rc::new).collect() }, live }
    }

    fn kill_some(&mut self, segment: Segment, live: &mut BTreeMap<Tid, Row>) -> Segment {
        let (mut dead, share) = (RowSet::empty(segment.rows()), self.pick(&[0.01, 0.3, 0.97]));
        segment.for_each_tid(|row, tid| {
            if self.chance(share) {
                dead.insert(row);
                live.remove(&tid);
            }
        });
        let (segment, mut corrections) = (segment.with_dead(Rc::new(dead)), Vec::new());
        if self.chance(0.5) {
            return segment;
        }
        segment.write_corrections(&mut corrections);
        segment.with_corrections(Rc::new(Stored(corrections)))
    }

    fn fields_among(&mut self, all: Fields) -> Fields {
        Some(all & self.below(8) as Fields).filter(|&some| some != 0 && self.chance(0.4)).unwrap_or(all)
    }

    pub fn pattern(&mut self) -> Rc<Pattern> {
        let (fields, mut units) = (self.fields_among((1 << self.schema.fields) - 1), Vec::new());
        let depth = self.pick(&[0, 1, 1, 1, 2, 3]);
        let root = self.node(depth, fields, &mut units);
        Rc::new(Pattern { units, root, fields })
    }

    pub fn short_prefix(&mut self) -> Rc<Pattern> {
        let (fields, word) = (self.fields_among((1 << self.schema.fields) - 1), self.word());
        let word = word.chars().take(self.pick(&[1, 1, 2])).collect();
        let forms = vec![Form::Term(self.term()), Form::Written { word, typos: 0, prefix: true }];
        Rc::new(Pattern { units: vec![Unit { label: String::new(), fields, forms }], root: Node::Unit(0), fields })
    }

    fn node(&mut self, depth: usize, fields: Fields, units: &mut Vec<Unit>) -> Node {
        if depth == 0 {
            return self.leaf(fields, units);
        }
        let count = self.pick(&[0, 1, 2, 2, 3, 3, 4, 9]);
        let mut children: Vec<_> = (0..count).map(|_| self.node(depth - 1, fields, units)).collect();
        match self.below(12) {
            0 => Node::First(children),
            1 | 2 => Node::Not(Box::new(Node::AtLeast { count: 1, children })),
            3 => Node::Boost(self.pick(&[0.0, 1e-9, 0.5, 3.0, 1e9]), Box::new(Node::AtLeast { count: 1, children })),
            4 => Node::AtLeast { count: self.below(count + 2), children },
            5 | 6 => Node::AtLeast { count, children },
            7 => {
                children = vec![self.leaf(fields, units), Node::AtLeast { count: 0, children }];
                Node::AtLeast { count: 2, children }
            }
            _ => Node::AtLeast { count: 1, children },
        }
    }

    fn term(&mut self) -> String {
        let word = self.word();
        self.analyzer.term(&word).into_owned()
    }

    fn leaf(&mut self, fields: Fields, units: &mut Vec<Unit>) -> Node {
        let fields = if self.chance(0.3) { self.fields_among(fields) } else { fields };
        let mut add = |forms| {
            let unit = Unit { label: String::new(), fields, forms };
            units.iter().position(|known| *known == unit).unwrap_or_else(|| {
                units.push(unit);
                units.len() - 1
            })
        };
        let (mut word, term) = (self.word(), Form::Term(self.term()));
        Node::Unit(match self.below(16) {
            0 | 1 => {
                let units = (0..2 + self.skewed(3)).map(|_| add(vec![Form::Term(self.term())])).collect();
                return Node::Phrase { units, slop: self.pick(&[0, 0, 1, 5]) };
            }
            2 => add(vec![term, Form::Term(self.term()), Form::Sequence(vec![self.term(), self.term()])]),
            3 => add(vec![term, Form::Written { word, typos: self.pick(&[1, 2]), prefix: false }]),
            4 | 5 => {
                word.truncate(word.ceil_char_boundary(1 + self.skewed(word.len())));
                let mut forms = vec![Form::Written { word, typos: self.pick(&[0, 0, 0, 1]), prefix: true }];
                forms.extend(self.chance(0.5).then_some(term));
                add(forms)
            }
            _ => add(vec![term]),
        })
    }

    pub fn parameters(&mut self) -> Parameters {
        let weights: &[f64] = if self.chance(0.05) { &[1e-200, 1.0, 1e200] } else { &[1.0, 1.0, 0.01, 3.0, 1000.0] };
        Parameters {
            k1: self.pick(&[1.2, 1.2, 0.0, 0.3, 50.0, f64::INFINITY]),
            variant: self.pick(&[Variant::Bm25, Variant::Bm25, Variant::Plus, Variant::L]),
            delta: self.pick(&[0.0, 0.5, 1.0, 30.0]),
            weights: (0..self.schema.fields).map(|_| self.pick(weights)).collect(),
            b: (0..self.schema.fields).map(|_| self.pick(&[0.75, 0.75, 0.0, 0.2, 1.0])).collect(),
        }
    }
}
