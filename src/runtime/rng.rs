//! Counter-based random numbers: a draw depends on a key and a position, and on nothing else.
//!
//! The generator is SplitMix64 (Steele, Lea and Flood, 2014), started at a hash of the position.

const GAMMA: u64 = 0x9e37_79b9_7f4a_7c15;
pub(crate) const HASH32_FACTORS: [u32; 3] = [0xed5a_d4bb, 0xac4c_1b51, 0x3184_8bab];

#[inline(always)]
fn mix(x: u64) -> u64 {
    let x = (x ^ (x >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let x = (x ^ (x >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    x ^ (x >> 31)
}

/// The source of all the randomness of one call, or of one part of it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Key(u64);

impl Key {
    pub(crate) fn new(seed: u64) -> Self {
        Self(mix(seed.wrapping_add(GAMMA)))
    }

    pub(crate) fn from_bits(bits: u64) -> Self {
        Self(bits)
    }

    /// The key as a GPU kernel or another process takes it.
    pub(crate) fn bits(self) -> u64 {
        self.0
    }

    /// An independent key for each `part`.
    #[inline(always)]
    pub(crate) fn child(self, part: u64) -> Self {
        Self(mix(self.0.wrapping_add(part.wrapping_add(1).wrapping_mul(GAMMA))))
    }

    /// The draws of the item at `position`.
    #[inline(always)]
    pub(crate) fn stream(self, position: u64) -> Rng {
        Rng(self.child(position).0)
    }

    /// A uniform 32-bit number for `id`, in operations that vectorise.
    ///
    /// It permutes the ids that share their upper half, so those never tie. The multipliers and
    /// shifts are from the `triple32` hash.
    #[inline(always)]
    pub(crate) fn hash32(self, id: i64) -> u32 {
        let [first, second, third] = HASH32_FACTORS;
        let x = id as u32 ^ self.0 as u32;
        let x = (x ^ (x >> 17)).wrapping_mul(first);
        let x = (x ^ (x >> 11) ^ self.salt((id >> 32) as u32)).wrapping_mul(second);
        (x ^ (x >> 15)).wrapping_mul(third)
    }

    /// What the upper half of an id adds to its [`Self::hash32`].
    #[inline(always)]
    pub(crate) fn salt(self, upper: u32) -> u32 {
        let salt = (upper ^ (self.0 >> 32) as u32).wrapping_mul(0x9e37_79b1);
        salt ^ (salt >> 15)
    }
}

/// One item's sequence of draws.
#[derive(Clone, Copy, Default)]
pub(crate) struct Rng(u64);

impl Rng {
    /// What another process needs to go on with these draws.
    pub(crate) fn state(self) -> i64 {
        self.0 as i64
    }

    pub(crate) fn from_state(state: i64) -> Self {
        Self(state as u64)
    }

    #[inline(always)]
    pub(crate) fn bits(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(GAMMA);
        mix(self.0)
    }

    /// Exactly uniform in `0..bound`, by Lemire's multiply-and-reject. `bound` is positive.
    #[inline(always)]
    pub(crate) fn below(&mut self, bound: usize) -> usize {
        let bound = bound as u64;
        loop {
            let product = u128::from(self.bits()) * u128::from(bound);
            let low = product as u64;
            if low >= bound || low >= bound.wrapping_neg() % bound {
                return (product >> 64) as usize;
            }
        }
    }

    /// Uniform in (0, 1), both ends excluded.
    #[inline(always)]
    pub(crate) fn unit(&mut self) -> f64 {
        ((self.bits() >> 11) as i64 | 1) as f64 / (1_u64 << 53) as f64
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Whether `counts` fit a uniform distribution, within 4.5 standard deviations of chi-square.
    fn is_uniform(counts: &[usize]) -> bool {
        let expected = counts.iter().sum::<usize>() as f64 / counts.len() as f64;
        let chi2: f64 = counts.iter().map(|&n| (n as f64 - expected).powi(2) / expected).sum();
        let freedom = (counts.len() - 1) as f64;
        (chi2 - freedom).abs() < 4.5 * (2.0 * freedom).sqrt()
    }

    #[test]
    fn a_bound_near_the_word_size_is_unbiased() {
        // Without rejection, one residue in three would get half of the draws.
        let mut counts = [0; 3];
        let mut rng = Key::new(1).stream(0);
        (0..30_000).for_each(|_| counts[rng.below(3 << 62) % 3] += 1);
        assert!(is_uniform(&counts), "{counts:?}");
    }

    #[test]
    fn related_ids_hash_into_every_order_equally() {
        for (first, step) in [(0, 1), (1000, 3), (-2, 1), (0, 1 << 16), (0, 1 << 29), (5, 1 << 32)]
        {
            let mut counts = std::collections::HashMap::new();
            for seed in 0..1_000_000 {
                let mut order = [0, 1, 2, 3, 4];
                order.sort_by_key(|i| Key::new(seed).hash32(first + i * step));
                *counts.entry(order).or_insert(0) += 1;
            }
            assert_eq!(counts.len(), 120);
            assert!(is_uniform(&counts.into_values().collect::<Vec<_>>()), "step {step}");
        }
    }
}
