//! Finds words that stand in order, with few enough others between them.

/// Where a word stands in a field: it covers `span` positions from `position`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    pub position: u32,
    pub span: u32,
}

/// Gives the places of a term in a field of one row, rising.
pub type Places<'a> = dyn FnMut(&str, usize, &mut Vec<Place>) + 'a;

/// With more links than this, and so many for each of the latest word's, earlier words are forgotten. That takes a long
/// phrase of one repeated word in a text that repeats it too, and keeps memory in proportion to the text.
const MOST_LINKS: usize = 1 << 20;
const MOST_LINKS_PER_END: usize = 8;

/// The tightest way to reach one place of one of the phrase's words.
#[derive(Clone, Copy)]
struct Link {
    place: Place,
    /// The positions that the chain so far passed over.
    gaps: u32,
    previous: Option<usize>,
}

impl Link {
    fn end(&self) -> i64 {
        i64::from(self.place.position) + i64::from(self.place.span)
    }

    /// The gaps of a chain through this link to a word at position 0. Only differences of it mean anything.
    fn lag(&self) -> i64 {
        i64::from(self.gaps) - self.end()
    }
}

/// Keeps its buffers from one search to the next.
#[derive(Default)]
pub struct PhraseFinder {
    links: Vec<Link>,
    /// Where the links of the last word start.
    last: usize,
    places: Vec<Place>,
}

impl PhraseFinder {
    /// Returns in how many places the phrase ends.
    pub fn find<'t>(
        &mut self,
        terms: impl Iterator<Item = &'t str>,
        slop: u32,
        field: usize,
        of: &mut Places,
    ) -> usize {
        self.links.clear();
        self.last = 0;
        for (nth, term) in terms.enumerate() {
            crate::interrupt::check();
            self.places.clear();
            of(term, field, &mut self.places);
            if self.last > MOST_LINKS && self.last > MOST_LINKS_PER_END * (self.links.len() - self.last) {
                self.forget_earlier_words();
            }
            let earlier = self.last..self.links.len();
            self.last = earlier.end;
            self.links[earlier.clone()].sort_unstable_by_key(Link::end);
            let (mut next, mut best) = (earlier.start, None::<usize>);
            for &place in &self.places {
                while next < earlier.end && self.links[next].end() <= place.position.into() {
                    best = best.filter(|&best| self.links[best].lag() < self.links[next].lag()).or(Some(next));
                    next += 1;
                }
                let gaps = best.map_or(0, |best| self.links[best].lag() + i64::from(place.position));
                if (nth == 0 || best.is_some()) && gaps <= slop.into() {
                    self.links.push(Link { place, gaps: gaps as u32, previous: best });
                }
            }
            if self.links.len() == self.last {
                break;
            }
        }
        self.links.len() - self.last
    }

    #[cold]
    fn forget_earlier_words(&mut self) {
        self.links.drain(..std::mem::take(&mut self.last));
        self.links.iter_mut().for_each(|link| link.previous = None);
    }

    /// The words of each match that `find` counted, last word first, as far back as they are remembered.
    pub fn matches(&self) -> impl Iterator<Item = impl Iterator<Item = Place>> {
        self.links[self.last..].iter().map(|end| {
            std::iter::successors(Some(end), |link| link.previous.map(|at| &self.links[at])).map(|link| link.place)
        })
    }
}
