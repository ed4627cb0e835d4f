//! Whatever the index answers, analysing each row and asking it must answer too, bit for bit.

mod damage;
pub mod random;

use super::*;
use crate::pattern::Pattern;
use crate::score::{Scorer, Statistics};
use proptest::prelude::*;
use random::{Index, Random};
use std::collections::BTreeMap;
use std::ops::Bound;

const QUERIES: usize = 25;

/// A selection, and by another road the rows that it should hold.
fn some_rows<'a>(random: &mut Random, Index { view, live }: &'a Index) -> (Selection, Vec<&'a Row>) {
    let mut key = || (random.skewed(400) as u16).to_be_bytes().to_vec();
    let (low, high, third) = (key(), key(), key());
    let (column, start) = (random.below(2), (random.below(300) as Tid) << 16);
    let ranges = [0..=random.below(90) as Tid, start + 100..=start + (1 << random.below(26)) + 100];
    let condition = match random.below(8) {
        0 => Condition::Range(Bound::Included(low), Bound::Excluded(high)),
        1 => Condition::Range(Bound::Excluded(low), Bound::Unbounded),
        2 => Condition::In(vec![low, high, third]),
        3 => Condition::Test(Box::new(|key| key[1] % 3 == 0)),
        4 => Condition::Null,
        _ => return (view.all(), live.values().collect()),
    };
    let (mut selection, other, operation) =
        (view.filter(column, &condition), view.select_tids(&ranges), random.below(6));
    [Selection::intersect, Selection::union, Selection::subtract]
        .get(operation)
        .inspect(|join| join(&mut selection, &other));
    let is_selected = |row: &&Row| {
        let (own, other) =
            (condition.holds(row.keys_of(column)), ranges.iter().any(|range| range.contains(&row.tid())));
        [own & other, own | other, own & !other].get(operation).copied().unwrap_or(own)
    };
    (selection, live.values().filter(is_selected).collect())
}

fn tids_in(view: &View, selection: &Selection) -> Vec<Tid> {
    let mut tids = Vec::new();
    view.tids(selection, |tid| tids.push(tid));
    tids.sort_unstable();
    tids
}

fn statistics_of<'a>(pattern: &Pattern, rows: impl IntoIterator<Item = &'a Row>) -> Statistics {
    let mut statistics = Statistics::new(pattern);
    rows.into_iter().for_each(|row| statistics.add_row(pattern, row));
    statistics
}

fn commonest_only(mut statistics: Statistics) -> Statistics {
    for unit in &mut statistics.units {
        unit.words = unit.words.values().max().map(|&df| (String::new(), df)).into_iter().collect();
    }
    statistics
}

fn scorer(random: &mut Random, view: &View) -> Rc<Scorer> {
    scorer_for(random.pattern(), random, view)
}

fn scorer_for(pattern: Rc<Pattern>, random: &mut Random, view: &View) -> Rc<Scorer> {
    Rc::new(Scorer::new(
        pattern.clone(),
        &Population(vec![(view, None)]).final_statistics(&pattern),
        &random.parameters(),
    ))
}

fn formula(random: &mut Random, view: &View) -> Formula {
    match random.below(14) {
        0 => Formula::Sum(Box::new(formula(random, view)), Box::new(formula(random, view))),
        1 => Formula::Times(random.pick(&[0.0, 0.3, 7.0]), Box::new(formula(random, view))),
        2 => Formula::Greatest(vec![formula(random, view), formula(random, view)]),
        _ => Formula::Score(scorer(random, view)),
    }
}

fn signal(random: &mut Random) -> Signal<'static> {
    type Function = fn(f64) -> f64;
    let functions: [(Function, bool); 5] = [
        (|key| (2.0 + key).ln(), true),
        (|key| 1e9 - key, true),
        (|key| (key - 2.0) / 10.0, true),
        (|key| key.sin(), false),
        (|key| (key % 7.0 - 1.0).ln(), false),
    ];
    let (function, is_monotone) = random.pick(&functions);
    Signal {
        column: 0,
        combine: random.pick(&[Combine::Times, Combine::Plus]),
        value: Box::new(move |key| key.map(|key| function(u16::from_be_bytes([key[0], key[1]]).into()))),
        is_monotone,
        nulls_first: random.chance(0.5),
    }
}

fn rank_every_row(ranking: &Ranking, rows: &[&Row]) -> Vec<Hit> {
    let mut scorers = Vec::new();
    ranking.formula.for_each_scorer(1.0, &mut |scorer, _| scorers.push(scorer));
    let ranked = rows.iter().filter(|row| ranking.every_row || scorers.iter().any(|own| row.matches(own.pattern())));
    let hit = |row: &&Row| {
        let score = ranking.formula.value(&mut scorers.iter().map(|scorer| scorer.score(row)));
        let with_signal = |signal: &Signal| signal.apply(score, (signal.value)(row.keys_of(0).next()));
        Hit { tid: row.tid(), score: ranking.signal.as_ref().map_or(score, with_signal) }
    };
    let mut hits: Vec<_> = ranked.map(hit).collect();
    hits.sort_unstable();
    hits
}

proptest! {
    // A seed does not shrink.
    #![proptest_config(ProptestConfig { cases: ProptestConfig::default().cases / 6, max_shrink_iters: 0, ..Default::default() })]

    #[test]
    fn skipping_changes_nothing(seed: [u8; 32]) {
        let random = &mut Random::new(seed);
        let index = random.index();
        let recheck = &mut |tid| index.live.get(&tid).cloned();
        for _ in 0..QUERIES {
            let (formula, signal) = (formula(random, &index.view), random.chance(0.2).then(|| signal(random)));
            let ranking = Ranking { formula, signal, every_row: random.chance(0.2) };
            let (selection, rows) = some_rows(random, &index);
            let (all, mut done) = (rank_every_row(&ranking, &rows), 0usize);
            for k in [1 + random.skewed(40), 1 + random.skewed(5000), 10] {
                let hits = index.view.top(&ranking, &selection, done.checked_sub(1).map(|last| all[last]), k, recheck);
                prop_assert_eq!(&hits[..], &all[done..all.len().min(done + k)]);
                done += hits.len();
            }
        }
    }

    #[test]
    fn matches_scores_and_statistics_are_those_of_the_rows(seed: [u8; 32]) {
        let random = &mut Random::new(seed);
        let index @ Index { view, live } = &random.index();
        let recheck = &mut |tid| live.get(&tid).cloned();
        for nth in 0..QUERIES {
            let pattern = if nth % 4 == 0 { random.short_prefix() } else { random.pattern() };
            let ((selection, rows), scorer) = (some_rows(random, index), scorer_for(pattern, random, view));
            let pattern = scorer.pattern();
            for (within, rows) in [(None, live.values().collect()), (Some(&selection), rows.clone())] {
                let (population, wanted) = (Population(vec![(view, within)]), statistics_of(pattern, rows));
                prop_assert_eq!(&population.statistics(pattern), &wanted);
                prop_assert_eq!(commonest_only(population.final_statistics(pattern)), commonest_only(wanted));
            }

            let matches = rows.iter().filter(|row| row.matches(pattern));
            let wanted: BTreeMap<_, _> = matches.map(|row| (row.tid(), scorer.score(row).to_bits())).collect();
            let found = view.matching(pattern, &selection, recheck);
            prop_assert_eq!(tids_in(view, &found), wanted.keys().copied().collect::<Vec<_>>());
            prop_assert_eq!(found.count(), wanted.len() as u64);
            let mut scores = BTreeMap::new();
            view.scores(&scorer, &selection, recheck, |tid, score| _ = scores.insert(tid, score.to_bits()));
            prop_assert_eq!(scores, wanted);
            prop_assert!((0.0..=live.len() as f64).contains(&view.estimate(pattern)));
        }
    }

    #[test]
    fn segments_hold_their_rows_through_deletes_and_merges(seed: [u8; 32]) {
        let random = &mut Random::new(seed);
        let index @ Index { view, live } = &random.index();
        for segment in &view.segments {
            let fingerprints = segment.fingerprints();
            segment.verify();
            segment.for_each_tid(|row, tid| assert_eq!(fingerprints[row as usize], live[&tid].fingerprint()));
        }
        if view.segments.iter().all(|segment| segment.live_rows() == segment.rows()) {
            let terms: foldhash::HashSet<_> = live.values().flat_map(Row::entries).map(|entry| entry.term).collect();
            prop_assert_eq!(view.terms(), terms.len() as u64);
        }
        for column in (0..2).cycle().take(QUERIES) {
            let (selection, rows) = some_rows(random, index);
            prop_assert_eq!(tids_in(view, &selection), rows.iter().map(|row| row.tid()).collect::<Vec<_>>());
            let (mut wanted, mut found) = (BTreeMap::<_, u64>::new(), Vec::new());
            for row in rows {
                let keys: foldhash::HashSet<_> = row.keys_of(column).map(|key| Some(key.to_vec())).collect();
                keys.is_empty().then_some(None).into_iter().chain(keys).for_each(|key| *wanted.entry(key).or_default() += 1);
            }
            view.facets(column, &selection, |key, count| found.push((key.map(<[u8]>::to_vec), count)));
            prop_assert_eq!(found, wanted.into_iter().collect::<Vec<_>>());
        }
    }
}

#[test]
fn sizes_at_the_edges_of_blocks_and_windows_read_whole() {
    use crate::row::Document;
    use crate::segment::{BLOCK, Builder, WINDOW, merge};

    let schema = Schema { fields: 1, columns: 2, positions: true };
    for rows in [BLOCK, WINDOW / 2, WINDOW, 2 * WINDOW].into_iter().flat_map(|edge| edge - 1..=edge + 1) {
        let (mut builder, mut document) = (Builder::new(random::ANALYZER, schema), Document::new());
        document.push_text(0, "cat");
        [(0, b"a"), (1, b"a"), (1, b"b")].into_iter().for_each(|(column, key)| document.push_key(column, key));
        (1..=rows).for_each(|tid| builder.add(tid as Tid, &document));
        let (mut built, mut merged) = (Vec::new(), Vec::new());
        builder.finish(&mut built);
        merge(&[random::open(built)], &mut merged);
        let view = View { schema, segments: vec![random::open(merged)], rows: Vec::new() };
        view.segments[0].verify();
        let fingerprint = Row::analyze(&random::ANALYZER, &schema, 1, &document).fingerprint();
        assert_eq!(view.segments[0].fingerprints(), vec![fingerprint; rows]);
        for column in 0..2 {
            let (all, mut counts) = (view.filter(column, &Condition::In(vec![b"a".into()])), Vec::new());
            view.facets(column, &all, |_, count| counts.push(count));
            assert_eq!(counts, vec![rows as u64; column + 1]);
            assert_eq!(view.filter(column, &Condition::Null).count(), 0);
        }
    }
}

#[test]
fn most_blocks_are_skipped_beside_a_rare_word() {
    use crate::pattern::{Form, Node, Unit};
    use crate::row::Document;

    let schema = Schema { fields: 1, columns: 0, positions: true };
    let (mut builder, mut bytes) = (crate::segment::Builder::new(random::ANALYZER, schema), Vec::new());
    for tid in 1..=20_000 {
        let mut document = Document::new();
        document
            .push_text(0, &["cat ", "dog ", "yak "][..2 + usize::from(tid % 400 == 0)].concat().repeat(1 + tid % 3));
        builder.add(tid as Tid, &document);
    }
    builder.finish(&mut bytes);
    let view = View { schema, segments: vec![random::open(bytes)], rows: Vec::new() };
    let unit = |term: &str| Unit { label: String::new(), fields: 1, forms: vec![Form::Term(term.into())] };
    let root = Node::AtLeast { count: 1, children: (0..3).map(Node::Unit).collect() };
    let pattern = Rc::new(Pattern { units: ["cat", "dog", "yak"].map(unit).into(), root, fields: 1 });
    let parameters = crate::score::Parameters {
        k1: 1.2,
        variant: Default::default(),
        delta: 0.0,
        weights: vec![1.0],
        b: vec![0.75],
    };
    let statistics = Population(vec![(&view, None)]).final_statistics(&pattern);
    let formula = Formula::Score(Rc::new(Scorer::new(pattern, &statistics, &parameters)));
    let (ranking, mut work) = (Ranking { formula, signal: None, every_row: false }, Work::default());
    let hits = work.measure(|| view.top(&ranking, &view.all(), None, 3, &mut |_| None));
    assert_eq!(hits.iter().map(|hit| hit.tid).collect::<Vec<_>>(), [800, 2000, 3200]);
    assert!(work.blocks > 300 && work.blocks_decoded < 60 && work.rows_scored < 50, "{work:?}");
}
