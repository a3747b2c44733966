//! Weighted round robin among the backends of a split.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

/// A sequence that visits each number below the sum of some weights equally often, and spreads its
/// visits evenly. So a split is exact after each period, and nearly so at any time.
#[derive(Debug)]
pub struct Rotation {
    /// The greatest common divisor of the weights.
    unit: u64,
    period: u64,
    /// It shares no divisor with `period`, and divides it about in the golden ratio.
    stride: u64,
    turn: AtomicU64,
}

impl Rotation {
    /// The rotation for these weights. It starts at random, so that replicas are not in step.
    pub fn of(weights: impl Iterator<Item = u64> + Clone) -> Self {
        let unit = weights.clone().fold(0, gcd).max(1);
        let period = (weights.fold(0, u64::saturating_add) / unit).max(1);
        let golden = period / 1000 * 618 + period % 1000 * 618 / 1000;
        let stride = (golden..period).find(|&it| gcd(it, period) == 1).unwrap_or(1);
        Self { unit, period, stride, turn: fastrand::u64(..period).into() }
    }

    /// The next number below the sum of the weights.
    pub fn next(&self) -> u64 {
        let step = u128::from(self.turn.fetch_add(1, Relaxed)) * u128::from(self.stride);
        u64::try_from(step % u128::from(self.period)).unwrap_or_default() * self.unit
    }
}

/// The greatest common divisor.
fn gcd(a: u64, b: u64) -> u64 {
    if b == 0 { a } else { gcd(b, a % b) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shares_are_exact_after_a_period_and_close_before() {
        let below = |weights: [u64; 3], draws| {
            let rotation = Rotation::of(weights.into_iter());
            (0..draws).filter(|_| rotation.next() < weights[0]).count()
        };
        assert_eq!(below([70, 30, 0], 10), 7);
        assert_eq!(below([500_000, 500_000, 0], 2), 1);
        assert_eq!(below([1, 998, 1], 1000), 1);
        assert!((23..=27).contains(&below([250_001, 750_000, 0], 100)));
    }
}
