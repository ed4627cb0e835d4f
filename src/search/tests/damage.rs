//! Damaged bytes may give wrong answers or be reported, but nothing else, and `verify` always reports them.

use super::random::{Damaged, Random, open};
use super::{formula, scorer};
use crate::search::{Condition, Population, Ranking, View};
use crate::segment::merge;
use proptest::prelude::*;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

/// Whether the work reported damage. Any other panic goes on.
fn reports(work: impl FnOnce()) -> bool {
    catch_unwind(AssertUnwindSafe(work)).is_err_and(|panic| panic.is::<Damaged>() || resume_unwind(panic))
}

fn search(random: &mut Random, view: &View) {
    let ranking = Ranking { formula: formula(random, view), signal: None, every_row: random.chance(0.2) };
    let within = if random.chance(0.3) { view.filter(1, &Condition::Null) } else { view.all() };
    view.top(&ranking, &within, None, 1 + random.skewed(300), &mut |_| None);
    let scorer = scorer(random, view);
    Population(vec![(view, Some(&within))]).final_statistics(scorer.pattern());
    view.scores(&scorer, &within, &mut |_| None, |_, _| ());
    let matches = view.matching(scorer.pattern(), &within, &mut |_| None);
    view.facets(0, &matches, |_, _| ());
    view.tids(&matches, |_| ());
}

proptest! {
    #![proptest_config(ProptestConfig { cases: ProptestConfig::default().cases / 8, max_shrink_iters: 0, ..Default::default() })]

    #[test]
    fn damage_is_reported_or_harmless(seed: [u8; 32]) {
        let random = &mut Random::new(seed);
        let rows = random.pick(&[20, 2500]);
        let sound = random.segment(rows, 0).0;
        for _ in 0..12 {
            let mut bytes = sound.clone();
            for _ in 0..random.pick(&[1, 3, 30]) {
                let (start, len, fill) = (random.below(bytes.len()), 1 + random.skewed(20), random.pick(&[None, None, Some(0), Some(255)]));
                bytes[start..].iter_mut().take(len).for_each(|byte| *byte = fill.unwrap_or(*byte ^ 1 << random.below(8)));
            }
            bytes.truncate(if random.chance(0.05) { random.below(bytes.len()) } else { bytes.len() });
            prop_assert_eq!(reports(|| open(bytes.clone()).verify()), bytes != sound);
            reports(|| _ = merge(&[open(bytes.clone())], &mut Vec::new()));
            reports(|| _ = open(bytes.clone()).fingerprints());
            for _ in 0..6 {
                let schema = random.schema;
                reports(|| search(random, &View { schema, segments: vec![open(bytes.clone())], rows: Vec::new() }));
            }
        }
    }
}
