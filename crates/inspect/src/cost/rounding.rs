//! Rounds the parts of an amount so that they still add up to it.

const UNITS_IN_ONE: f64 = 10_000.0;

/// An amount in whole ten-thousandths, which add up without error.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Units(f64);

impl Units {
    pub(crate) fn of(amount: f64) -> Self {
        Self((amount * UNITS_IN_ONE).round())
    }

    pub(super) fn sum(parts: &[Self]) -> Self {
        Self(parts.iter().map(|it| it.0).sum())
    }

    /// Adding zero turns a negative zero into a plain one.
    pub(crate) fn amount(self) -> f64 {
        self.0 / UNITS_IN_ONE + 0.0
    }

    /// Splits it in proportion to the weights. Each part is rounded down, and those that lost the
    /// most get a unit back.
    pub(super) fn share(self, weights: impl Iterator<Item = f64> + Clone) -> Vec<Self> {
        let whole = weights.clone().sum::<f64>().max(f64::MIN_POSITIVE);
        let exact: Vec<_> = weights.map(|weight| weight / whole * self.0).collect();
        let mut parts: Vec<_> = exact.iter().map(|it| Self(it.floor())).collect();
        let mut order: Vec<_> = (0..exact.len()).collect();
        order.sort_by(|a, b| exact[*b].fract().total_cmp(&exact[*a].fract()));
        let missing = (self.0 - Self::sum(&parts).0) as usize;
        order.into_iter().take(missing).for_each(|at| parts[at].0 += 1.0);
        parts
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parts_add_up_though_each_alone_would_round_to_nothing() {
        let whole = Units::of(0.1);
        let parts = whole.share(std::iter::repeat_n(1.0, 7000).chain([0.0]));
        assert_eq!(Units::sum(&parts), whole);
        assert!(parts.iter().all(|it| it.0 <= 1.0) && parts[7000].0 == 0.0);
        assert_eq!(whole.share([1.0; 3].into_iter()), [334.0, 333.0, 333.0].map(Units));
        assert_eq!(Units::of(0.0).share([0.0; 2].into_iter()), [Units(0.0); 2]);
    }
}
