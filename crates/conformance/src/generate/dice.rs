//! Seeded choices.

use std::ops::RangeInclusive;

use rand::rngs::Xoshiro256PlusPlus;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use serde_json::Value;

pub(super) struct Dice(Xoshiro256PlusPlus);

impl Dice {
    pub fn new(seed: u64) -> Self {
        Self(Xoshiro256PlusPlus::seed_from_u64(seed))
    }

    pub fn chance(&mut self, percent: u32) -> bool {
        self.0.random_range(0..100) < percent
    }

    pub fn number(&mut self, range: RangeInclusive<u32>) -> u32 {
        self.0.random_range(range)
    }

    pub fn pick<T: Clone>(&mut self, items: &[T]) -> T {
        items[self.0.random_range(0..items.len())].clone()
    }

    /// Distinct items, at least one if there are any.
    pub fn some<T: Clone>(&mut self, items: &[T], most: u32) -> Vec<T> {
        let count = self.number(1..=most) as usize;
        items.sample(&mut self.0, count).cloned().collect()
    }

    /// One of the items, or else null.
    pub fn perhaps<T: Clone + Into<Value>>(&mut self, percent: u32, items: &[T]) -> Value {
        self.maybe(percent, |dice| dice.pick(items).into())
    }

    /// What `make` gives, or else null.
    pub fn maybe(&mut self, percent: u32, make: impl FnOnce(&mut Self) -> Value) -> Value {
        if self.chance(percent) { make(self) } else { Value::Null }
    }

    /// A list of at least one item.
    pub fn list(&mut self, most: u32, mut make: impl FnMut(&mut Self) -> Value) -> Value {
        (0..self.number(1..=most)).map(|_| make(self)).collect()
    }
}
