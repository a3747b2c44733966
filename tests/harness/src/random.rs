//! The inputs of properties.

use fastrand::Rng;

/// The same inputs in every run. `HAWSEPIPE_SEED` gives other ones.
pub fn seeded() -> Rng {
    let seed = std::env::var("HAWSEPIPE_SEED").map_or(1, |seed| seed.parse().expect("a number"));
    println!("HAWSEPIPE_SEED={seed}");
    Rng::with_seed(seed)
}

/// One of `choices`.
pub fn pick<T: Copy>(random: &mut Rng, choices: &[T]) -> T {
    choices[random.usize(..choices.len())]
}
