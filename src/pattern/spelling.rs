//! Which words a `Form::Written` admits: an automaton for up to two edits, of which a swap is one.

/// How a word as written was admitted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Admission {
    Corrected,
    Exact,
}

impl Admission {
    /// What an occurrence adds to tf, in halves: one that needed correcting counts half.
    pub fn halves(self) -> u32 {
        match self {
            Self::Corrected => 1,
            Self::Exact => 2,
        }
    }
}

const MAX_TYPOS: usize = 2;
const BAND: usize = 2 * MAX_TYPOS + 1;
const NO_LETTER: u32 = u32::MAX;

pub struct Speller {
    /// The typed letters, padded so that the band around any live depth can be sliced.
    letters: Vec<u32>,
    len: usize,
    typos: usize,
    prefix: bool,
}

/// The automaton after `depth` letters of a word.
#[derive(Clone, Copy)]
pub struct State {
    depth: usize,
    /// Bit `j` of entry `e`: these letters are within `e` edits of the first `depth + j - MAX_TYPOS` typed ones.
    within: [u8; MAX_TYPOS + 1],
    /// Where a swap that the last letter began would land, by the edits before it.
    swaps: [u8; MAX_TYPOS],
    admission: Option<Admission>,
}

impl Speller {
    pub fn new(word: &str, typos: u8, prefix: bool) -> Self {
        let mut letters = vec![NO_LETTER; MAX_TYPOS];
        letters.extend(word.chars().map(u32::from));
        let len = letters.len() - MAX_TYPOS;
        letters.extend([NO_LETTER; BAND]);
        Self { letters, len, typos: MAX_TYPOS.min(typos.into()), prefix }
    }

    pub fn admits(&self, word: &str) -> Option<Admission> {
        word.chars().try_fold(self.start(), |state, letter| self.step(&state, letter))?.admission
    }

    pub fn start(&self) -> State {
        self.judge(State { depth: 0, within: [0b00100, 0b01100, 0b11100], swaps: [0; 2], admission: None })
    }

    /// The state after one more letter, or `None` if no word that begins so is admitted.
    #[inline]
    pub fn step(&self, state: &State, letter: char) -> Option<State> {
        let equal = self.band(state).iter().rev().fold(0, |bits, &typed| bits << 1 | u8::from(typed == letter as u32));
        self.advance(state, equal)
    }

    /// The least letter above `letter` with which a word might go on from `state`.
    pub fn next_letter(&self, state: &State, letter: char) -> Option<char> {
        if self.advance(state, 0).is_some() {
            return (letter..=char::MAX).nth(1);
        }
        let later = self.band(state).iter().filter_map(|&typed| char::from_u32(typed)).filter(|&typed| typed > letter);
        later.filter(|&typed| self.step(state, typed).is_some()).min()
    }

    #[inline]
    fn band(&self, state: &State) -> &[u32; BAND] {
        self.letters.get(state.depth..).and_then(<[u32]>::first_chunk).unwrap_or(&[NO_LETTER; BAND])
    }

    #[inline]
    fn advance(&self, state: &State, equal: u8) -> Option<State> {
        let old = state.within;
        let mut within = [old[0] & equal, 0, 0];
        for edits in 1..=MAX_TYPOS {
            let (replaced, inserted, deleted) = (old[edits - 1], old[edits - 1] >> 1, within[edits - 1] << 1);
            let swapped = state.swaps[edits - 1] & equal << 1;
            within[edits] = (old[edits] & equal | replaced | inserted | deleted | swapped) & 0b11111;
        }
        let swaps = [old[0] & equal >> 1, old[1] & equal >> 1];
        let admission = state.admission.filter(|_| self.prefix);
        (within[self.typos] != 0 || admission.is_some())
            .then(|| self.judge(State { depth: state.depth + 1, within, swaps, admission }))
    }

    #[inline]
    fn judge(&self, mut state: State) -> State {
        let whole = (self.len + MAX_TYPOS).wrapping_sub(state.depth);
        if whole < BAND && state.within[self.typos] >> whole & 1 == 1 {
            let exact = state.within[0] >> whole & 1 == 1;
            state.admission = state.admission.max(Some(if exact { Admission::Exact } else { Admission::Corrected }));
        }
        state
    }
}

impl State {
    /// Whether the word that ends here is admitted.
    pub fn admission(&self) -> Option<Admission> {
        self.admission
    }
}
