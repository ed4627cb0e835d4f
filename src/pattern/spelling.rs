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

pub(super) const MAX_TYPOS: usize = 2;
pub(super) const BAND: usize = 2 * MAX_TYPOS + 1;
const NO_LETTER: u32 = u32::MAX;

pub struct Speller {
    pub word: String,
    /// The typed letters, padded so that the band around any live depth can be sliced.
    letters: Vec<u32>,
    len: usize,
    pub typos: usize,
    pub prefix: bool,
}

/// The automaton after `depth` letters of a word.
#[derive(Clone, Copy)]
pub struct State {
    depth: usize,
    bits: Bits<1>,
    admission: Option<Admission>,
}

/// Has a byte for each of some words.
#[derive(Clone, Copy)]
pub(super) struct Bits<const WORDS: usize> {
    /// Bit `j` of entry `e`: the letters so far are within `e` edits of the first `depth + j - MAX_TYPOS` typed ones.
    pub within: [[u8; WORDS]; MAX_TYPOS + 1],
    /// Where a swap that the last letter began would land, by the edits before it.
    swaps: [[u8; WORDS]; MAX_TYPOS],
}

impl<const WORDS: usize> Bits<WORDS> {
    pub const START: Self =
        Self { within: [[0b00100; WORDS], [0b01100; WORDS], [0b11100; WORDS]], swaps: [[0; WORDS]; 2] };

    /// Takes a letter of each word, which equals the typed ones at these bits of the band.
    #[inline(always)]
    pub fn advance(&mut self, equal: &[u8; WORDS]) {
        for (word, &equal) in equal.iter().enumerate() {
            let mut fewer = self.within[0][word];
            self.within[0][word] &= equal;
            for edits in 1..=MAX_TYPOS {
                let (replaced, inserted, deleted) = (fewer, fewer >> 1, self.within[edits - 1][word] << 1);
                let swapped = std::mem::replace(&mut self.swaps[edits - 1][word], fewer & equal >> 1) & equal << 1;
                fewer = self.within[edits][word];
                self.within[edits][word] = (fewer & equal | replaced | inserted | deleted | swapped) & 0b11111;
            }
        }
    }
}

impl Speller {
    pub fn new(word: &str, typos: u8, prefix: bool) -> Self {
        let mut letters = vec![NO_LETTER; MAX_TYPOS];
        letters.extend(word.chars().map(u32::from));
        let len = letters.len() - MAX_TYPOS;
        letters.extend([NO_LETTER; BAND]);
        Self { word: word.into(), letters, len, typos: MAX_TYPOS.min(typos.into()), prefix }
    }

    pub fn admits(&self, word: &str) -> Option<Admission> {
        if self.typos == 0 {
            return self.admits_exactly(word.as_bytes()).then_some(Admission::Exact);
        }
        word.chars().try_fold(self.start(), |state, letter| self.step(&state, letter))?.admission
    }

    #[inline]
    pub fn admits_exactly(&self, word: &[u8]) -> bool {
        let fits = if self.prefix { word.len() >= self.word.len() } else { word.len() == self.word.len() };
        // Words are too short for a call of `memcmp` to pay.
        fits && word.iter().zip(self.word.bytes()).all(|(&own, typed)| own == typed)
    }

    pub fn start(&self) -> State {
        self.judge(State { depth: 0, bits: Bits::START, admission: None })
    }

    /// The state after one more letter, or `None` if no word that begins so is admitted.
    #[inline]
    pub fn step(&self, state: &State, letter: char) -> Option<State> {
        let equal =
            self.band(state.depth).iter().rev().fold(0, |bits, &typed| bits << 1 | u8::from(typed == letter as u32));
        self.advance(state, equal)
    }

    /// The least letter above `letter` with which a word might go on from `state`.
    pub fn next_letter(&self, state: &State, letter: char) -> Option<char> {
        if self.advance(state, 0).is_some() {
            return (letter..=char::MAX).nth(1);
        }
        let later =
            self.band(state.depth).iter().filter_map(|&typed| char::from_u32(typed)).filter(|&typed| typed > letter);
        later.filter(|&typed| self.step(state, typed).is_some()).min()
    }

    #[inline]
    pub(super) fn band(&self, depth: usize) -> &[u32; BAND] {
        self.letters.get(depth..).and_then(<[u32]>::first_chunk).unwrap_or(&[NO_LETTER; BAND])
    }

    /// The bit that stands for all the typed letters after so many of a word, if they are in the band.
    #[inline]
    pub(super) fn end_bit(&self, depth: usize) -> u8 {
        let whole = (self.len + MAX_TYPOS).wrapping_sub(depth);
        if whole < BAND { 1 << whole } else { 0 }
    }

    #[inline]
    fn advance(&self, state: &State, equal: u8) -> Option<State> {
        let (mut bits, admission) = (state.bits, state.admission.filter(|_| self.prefix));
        bits.advance(&[equal]);
        (bits.within[self.typos][0] != 0 || admission.is_some())
            .then(|| self.judge(State { depth: state.depth + 1, bits, admission }))
    }

    #[inline]
    fn judge(&self, mut state: State) -> State {
        let end = self.end_bit(state.depth);
        if state.bits.within[self.typos][0] & end != 0 {
            let exact = state.bits.within[0][0] & end != 0;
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
