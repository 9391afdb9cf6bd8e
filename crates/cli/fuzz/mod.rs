//! A seeded mutation fuzzer for the readers that this program is built from.
//!
//! The test suite runs a few cases of each target. `FUZZ_CASES` asks for more, and `FUZZ_SEED` for
//! others. A target must not panic, and asserts what else holds for any input.

mod files;
mod instances;
mod mutate;
mod templates;

use std::{
    env,
    fmt::Debug,
    panic::{
        AssertUnwindSafe, {self},
    },
};

use rand::{SeedableRng, rngs::StdRng};

/// Gives `check` one generated input after another. It says whether the input was accepted.
fn fuzz<T: Debug>(
    usual_cases: u64,
    generate: impl Fn(&mut StdRng) -> T,
    check: impl Fn(&T) -> bool,
) {
    let setting = |name| env::var(name).ok().map(|text| text.parse().expect(name));
    let cases = setting("FUZZ_CASES").unwrap_or(usual_cases);
    let seed = setting("FUZZ_SEED").unwrap_or(1);
    let mut rng = StdRng::seed_from_u64(seed);
    let mut accepted = 0;
    for case in 1..=cases {
        let input = generate(&mut rng);
        let Ok(is_accepted) = panic::catch_unwind(AssertUnwindSafe(|| check(&input))) else {
            panic!("case {case} of seed {seed} fails: {input:?}");
        };
        accepted += u64::from(is_accepted);
    }
    println!("{accepted} of {cases} inputs were accepted");
    // Otherwise the inputs have drifted from the format, and reach little of the reader.
    assert!(cases < usual_cases || (cases / 50..cases).contains(&accepted));
}
