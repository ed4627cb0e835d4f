//! What the planner asks of a scan, in a form that Postgres can copy with the plan.

use std::ptr;

use pgrx::pg_sys::{self, List, Node, Oid};
use pgrx::varlena_to_byte_slice;
use serde::{Deserialize, Serialize};

use crate::pg::expr::{Expr, expr_list, items, list_of};

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Mode {
    /// Rows in the table's order.
    Match,
    /// Rows in the order of an expression over scores.
    Ranked(Direction),
    Count(Counts),
}

impl Mode {
    pub fn is_count(self) -> bool {
        matches!(self, Self::Count(_))
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Counts {
    /// Any number of rows, for an aggregate to add up.
    Partial,
    /// One row.
    Total,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Direction {
    pub is_descending: bool,
    pub nulls_first: bool,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Settings {
    pub mode: Mode,
    pub index: Oid,
    /// The table's number in the request's expressions. The finished plan may have another.
    pub relation: i32,
    /// The share of fetched rows that should pass the conditions left to the table.
    pub passing: f64,
    /// The share of rows in another index's bitmap, if the scan has one.
    pub bitmap_share: f64,
    /// Fetching this many rows costs as much as reading that bitmap.
    pub bitmap_price: f64,
}

impl Settings {
    /// How many rows are likely to yield `wanted` that pass.
    pub fn rows_to_fetch(&self, wanted: f64) -> f64 {
        if self.passing < 1.0 { (wanted + 1.5 * wanted.sqrt()) / self.passing.max(1e-9) } else { wanted }
    }
}

#[derive(Clone, Copy)]
pub struct Request {
    pub settings: Settings,
    /// What the index answers. The plan's own conditions are the rest.
    pub conditions: &'static [Expr],
    /// The sort key of a ranked scan, or the column that a count groups by.
    pub key: Option<Expr>,
    /// Matches whose rows are added to the bitmap's.
    pub alternative: Option<Expr>,
    /// `LIMIT` and `OFFSET`: only a hint of how many rows will be asked for.
    pub limits: &'static [Expr],
}

impl Request {
    pub fn to_list(self) -> *mut List {
        let mut room = [0; 2 * size_of::<Settings>()];
        let settings = postcard::to_slice(&self.settings, &mut room).expect("settings are plain data");
        let settings = Expr::of_bytes(pg_sys::BYTEAOID, settings);
        let (conditions, limits) = (expr_list(self.conditions.iter().copied()), expr_list(self.limits.iter().copied()));
        let [key, alternative] = [self.key, self.alternative].map(|expr| expr.map_or(ptr::null_mut(), Expr::raw));
        list_of::<Node>([settings.raw(), conditions.cast(), key, alternative, limits.cast()])
    }

    /// # Safety
    /// `list` was made by [`Self::to_list`], or is a copy of one that was.
    pub unsafe fn from_list(list: *const List) -> Self {
        // SAFETY: the caller's promise.
        unsafe {
            let mut nodes = items::<Node>(list);
            let [settings, conditions, key, alternative, limits] =
                std::array::from_fn(|_| nodes.next().expect("a request has five parts"));
            let settings = varlena_to_byte_slice((*settings.cast::<pg_sys::Const>()).constvalue.cast_mut_ptr());
            Self {
                settings: postcard::from_bytes(settings).expect("these bytes were written by this library"),
                conditions: Expr::each_in(conditions.cast()),
                key: Expr::new(key),
                alternative: Expr::new(alternative),
                limits: Expr::each_in(limits.cast()),
            }
        }
    }
}
