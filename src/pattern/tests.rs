//! The automaton and the phrase finder against the plainest way to get their answers.

use super::*;
use proptest::prelude::*;

/// Edits from one word to the other, where a swap of neighbours is one.
fn distance(a: &[char], b: &[char]) -> usize {
    let ([x, a_rest @ ..], [y, b_rest @ ..]) = (a, b) else { return a.len() + b.len() };
    if x == y {
        return distance(a_rest, b_rest);
    }
    let is_swap = a_rest.first() == Some(y) && b_rest.first() == Some(x);
    let ways = [(a_rest, b), (a, b_rest), (a_rest, b_rest)].into_iter().chain(is_swap.then(|| (&a[2..], &b[2..])));
    1 + ways.map(|(a, b)| distance(a, b)).min().unwrap_or(0)
}

/// Whether the words can follow a word that ended at `end`, passing over at most `slop` positions.
fn follows(words: &[Vec<Place>], end: Option<u32>, slop: u32) -> bool {
    let [places, rest @ ..] = words else { return true };
    places.iter().any(|place| {
        let left = place.position.checked_sub(end.unwrap_or(place.position)).and_then(|gap| slop.checked_sub(gap));
        left.is_some_and(|left| follows(rest, Some(place.position + place.span), left))
    })
}

proptest! {
    #[test]
    fn spellers_admit_by_edit_distance(typed in "[abé]{1,9}", words in prop::collection::vec("[abé]{1,10}", 20), typos in 0..3u8, prefix: bool) {
        let (speller, letters) = (Speller::new(&typed, typos, prefix), |word: &str| word.chars().collect::<Vec<_>>());
        for word in &words {
            let word_letters = letters(word);
            let ends = if prefix { 0 } else { word_letters.len() }..=word_letters.len();
            let edits = ends.map(|end| distance(&letters(&typed), &word_letters[..end])).min().unwrap();
            let wanted = (edits <= typos.into()).then_some(if edits == 0 { Admission::Exact } else { Admission::Corrected });
            prop_assert_eq!(speller.admits(word), wanted, "{}", word);
        }
    }

    #[test]
    fn a_sketch_rules_out_no_admitted_word(
        typed in "[abcé]{1,10}",
        words in prop::collection::btree_set("(abca|bbéabcac|c)?[abcé]{1,6}", 1..700),
        typos in 1..3u8,
        prefix: bool,
    ) {
        let (speller, mut drawn) = (Speller::new(&typed, typos, prefix), vec![0; sketch::len(words.len())]);
        words.iter().enumerate().for_each(|(number, word)| sketch::draw(&mut drawn, words.len(), number, word));
        let passed = speller.sift(&drawn, words.len());
        prop_assert!(passed.iter().all(|&number| (number as usize) < words.len()));
        for (number, word) in (0..).zip(&words) {
            prop_assert!(speller.admits(word).is_none() || passed.contains(&number), "{}", word);
        }
    }

    #[test]
    fn phrases_end_where_some_chain_does(
        words in prop::collection::vec(prop::collection::btree_set((0..14u32, prop_oneof![4 => Just(1), 1 => 2..4u32]), 0..7), 1..5),
        slop in 0..4u32,
    ) {
        let places = |own: &std::collections::BTreeSet<_>| own.iter().map(|&(position, span)| Place { position, span }).collect();
        let words: Vec<Vec<Place>> = words.iter().map(places).collect();
        let (last, earlier) = words.split_last().unwrap();
        let wanted = last.iter().filter(|&&end| follows(&[earlier, &[vec![end]]].concat(), None, slop)).count();
        let terms = ["0", "1", "2", "3"].into_iter().take(words.len());
        let of = &mut |term: &str, _, out: &mut Vec<Place>| out.extend(&words[term.parse::<usize>().unwrap()]);
        prop_assert_eq!(PhraseFinder::default().find(terms, slop, 0, of), wanted);
    }
}
