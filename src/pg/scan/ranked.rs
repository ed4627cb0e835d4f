//! Gives the rows of a ranking in ever larger batches, for as long as more are asked for.

use std::rc::Rc;

use super::bitmap::Bitmap;
use super::request::Settings;
use super::source::Source;
use crate::search::{Hit, Ranking, Selection};

/// Without a limit to go by.
const FIRST_BATCH: f64 = 128.0;
/// For a few dead rows, and for the row after the last that a sort on further keys must see.
const SPARE_ROWS: f64 = 3.0;
const GROWTH: f64 = 6.0;

pub struct Ranked {
    ranking: Ranking<'static>,
    rows: Selection,
    /// Not read until enough rows have been fetched in vain to pay for it.
    bitmap: Option<Rc<Bitmap>>,
    settings: Settings,
    batch_size: f64,
    last: Option<Hit>,
    is_exhausted: bool,
}

impl Ranked {
    pub fn new(
        ranking: Ranking<'static>,
        rows: Selection,
        bitmap: Option<Rc<Bitmap>>,
        settings: Settings,
        limit: Option<f64>,
    ) -> Self {
        let batch_size = limit.map_or(FIRST_BATCH, |limit| settings.rows_to_fetch(limit));
        Self { ranking, rows, bitmap, settings, batch_size, last: None, is_exhausted: false }
    }

    /// Empty once there are no more.
    pub fn next_batch(&mut self, source: &Source) -> Vec<Hit> {
        if self.is_exhausted {
            return Vec::new();
        }
        if let Some(bitmap) = self.bitmap.take_if(|_| self.batch_size > self.settings.bitmap_price) {
            self.rows.intersect(&bitmap.select(source));
            let kept = self.rows.count() as f64 / source.view().live_rows().max(1) as f64;
            self.batch_size *= kept.max(self.settings.bitmap_share);
        }
        let size = (self.batch_size + SPARE_ROWS).min(most_hits()) as usize;
        let hits = source.search(|view, recheck| view.top(&self.ranking, &self.rows, self.last, size, recheck));
        (self.last, self.is_exhausted) = (hits.last().copied(), hits.len() < size);
        self.batch_size = size as f64 * GROWTH;
        hits
    }
}

fn most_hits() -> f64 {
    // SAFETY: reads a setting.
    f64::from(unsafe { pgrx::pg_sys::work_mem }) * 1024.0 / size_of::<Hit>() as f64
}
