//! Finds the next entry of a list that has enough CPU and memory, without reading those between.

/// CPU and memory.
pub(super) type Amounts = [i64; 2];

/// Less than any search asks for.
pub(super) const NOTHING: Amounts = [i64::MIN; 2];

/// A binary tree over a list, in which each branch holds the maxima of its leaves. The root is at 1.
#[derive(Default)]
pub(super) struct Sieve(Vec<Amounts>);

impl Sieve {
    pub(super) fn set(&mut self, at: usize, amounts: Amounts) {
        if at >= self.leaves() {
            let grown = vec![NOTHING; 2 * (at + 1).next_power_of_two()];
            let old = std::mem::replace(&mut self.0, grown);
            old[old.len() / 2..].iter().enumerate().for_each(|(at, kept)| self.set(at, *kept));
        }
        let (mut node, mut amounts) = (self.leaves() + at, amounts);
        while node > 0 && self.0[node] != amounts {
            self.0[node] = amounts;
            let sibling = self.0[node ^ 1];
            (node, amounts) = (node / 2, [amounts[0].max(sibling[0]), amounts[1].max(sibling[1])]);
        }
    }

    /// The first position from `from` on that has at least these amounts.
    #[inline]
    pub(super) fn next(&self, from: usize, least: Amounts) -> Option<usize> {
        let leaves = self.leaves();
        let mut node = leaves + from;
        loop {
            let most = self.0.get(node)?;
            if most[0] < least[0] || most[1] < least[1] {
                // The largest branch that begins where this one ends.
                node = (node + 1) >> node.trailing_ones();
                if node == 1 {
                    return None;
                }
            } else if node < leaves {
                node *= 2;
            } else {
                return Some(node - leaves);
            }
        }
    }

    fn leaves(&self) -> usize {
        self.0.len() / 2
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_finds_what_a_scan_finds() {
        let (mut sieve, mut list) = (Sieve::default(), [NOTHING; 70]);
        assert_eq!(sieve.next(0, [0, 0]), None);
        for step in 0..300 {
            let (at, amounts) = (step * 3 % list.len(), [step as i64 % 7, step as i64 * 5 % 11]);
            list[at] = if step % 5 == 4 { NOTHING } else { amounts };
            sieve.set(at, list[at]);
            for from in 0..=list.len() {
                let least = [(from + step) as i64 % 8, from as i64 % 12];
                let has_enough = |at: &usize| list[*at][0] >= least[0] && list[*at][1] >= least[1];
                assert_eq!(sieve.next(from, least), (from..list.len()).find(has_enough));
            }
        }
    }
}
