//! Fuzz targets for the readers that this program is built from, run by `bolero`.
//!
//! An input is a valid sample with a few edits, so that it gets deep into its reader. A target must
//! not panic, and asserts what else holds for any input. `docs/limits.md` says how to run one for longer.

mod edits;
mod files;
mod instances;
mod templates;

use std::{
    fmt::Debug,
    panic::{RefUnwindSafe, catch_unwind},
};

use bolero::{
    BorrowedInput, ByteSliceGenerator, DefaultEngine, TestTarget,
    generator::bolero_generator::{
        any::scope,
        driver::{Options, bytes, object::Object},
    },
};
use rand::{RngExt, SeedableRng, rngs::StdRng};

/// What `bolero::check!()` returns. It is named after the function that calls the macro.
type Target = TestTarget<ByteSliceGenerator, DefaultEngine, BorrowedInput>;

/// The bytes that decide each `any()` and `pick()` for one input. A fuzzer changes and shrinks these.
type Choices = [u8; 256];

/// Gives `check` one generated input after another. It says whether the input was accepted.
fn fuzz<T: Debug + RefUnwindSafe + 'static>(
    target: Target,
    seeded_cases: usize,
    generate: impl Fn() -> T,
    check: impl Fn(&T) -> bool + RefUnwindSafe,
) {
    let input = |choices: Choices| {
        let driver = Object(bytes::Driver::new(choices, &Options::default()));
        scope::with(Box::new(driver), &generate).1
    };
    // Under a fuzzer, this does not return. Otherwise it replays what a fuzzer has saved.
    let target = target.with_iterations(0).with_type::<Choices>();
    target.map(&input).for_each(|it: &T| _ = check(it));

    // bolero cannot seed a run of its own random cases, and the test suite must be repeatable.
    let mut rng = StdRng::seed_from_u64(1);
    let inputs = (0..seeded_cases).map(|_| input(rng.random()));
    let accepts = |it: &T| catch_unwind(|| check(it)).unwrap_or_else(|_| panic!("on {it:?}"));
    let accepted = inputs.filter(accepts).count();
    println!("{accepted} of {seeded_cases} inputs were accepted");
    // Otherwise the inputs have drifted from the format, and reach little of the reader.
    assert!((seeded_cases / 50..seeded_cases).contains(&accepted));
}
