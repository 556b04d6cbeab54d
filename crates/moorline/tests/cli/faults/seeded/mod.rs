//! Runs the seeds of the fault test side by side.

mod chaos;
mod order;
mod release;
mod revision;
mod scenario;
mod snapshot;
mod tally;

use std::collections::BTreeSet;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Mutex;
use std::time::Instant;

use self::release::Shape;
use self::scenario::Scenario;
use self::tally::Tally;

/// A set, a chart, a project, and a set under the krane profile.
const SEEDS_BY_DEFAULT: u64 = 4;

pub(super) fn run_seeds() {
    let seeds = match setting("MOORLINE_FAULT_SEED") {
        Some(seed) => seed..=seed,
        None => 1..=setting("MOORLINE_FAULT_SEEDS").unwrap_or(SEEDS_BY_DEFAULT),
    };
    let groups = moorline_testbed::shared().get("/apis").unwrap();
    let (queue, failed) = (Mutex::new(seeds.clone()), Mutex::new(BTreeSet::new()));
    let (tally, started) = (Tally::default(), Instant::now());
    let next = || queue.lock().unwrap().next();
    let work = || {
        while let Some(seed) = next() {
            if seed.is_multiple_of(50) {
                eprintln!("seed {seed} starts after {:.0?}", started.elapsed());
            }
            let mut journal = String::new();
            let play = || Scenario::new(seed, &mut journal, &tally).play(&groups);
            let outcome = catch_unwind(AssertUnwindSafe(play));
            tally.add(Shape::of(seed), "seeds", 1);
            tally.add(Shape::of(seed), "seeds: failed", outcome.is_err().into());
            if let Err(panic) = outcome {
                let cause = panic.downcast_ref::<String>().map_or("", String::as_str);
                eprintln!("##### seed {seed}\n{journal}##### seed {seed} failed: {cause}");
                failed.lock().unwrap().insert(seed);
            }
        }
    };
    std::thread::scope(|scope| {
        for _ in 0..setting("MOORLINE_FAULT_AT_ONCE").unwrap_or(SEEDS_BY_DEFAULT) {
            scope.spawn(work);
        }
    });
    eprintln!("seeds {seeds:?} took {:.0?}\n{tally}", started.elapsed());
    let failed = failed.into_inner().unwrap();
    assert!(
        failed.is_empty(),
        "the seeds {failed:?} failed; rerun one with MOORLINE_FAULT_SEED=N"
    );
}

fn setting(name: &str) -> Option<u64> {
    let number = std::env::var(name).ok()?.parse();
    Some(number.unwrap_or_else(|_| panic!("{name} must be a number")))
}
