//! Times one decision through the crate, and prints JSON for bench/run.py.

use std::time::{Duration, Instant};
use std::{env, fs};

use libacs::{BoxError, Mode, Point, Runtime};
use serde::Deserialize;
use serde_json::{Value, json};

#[derive(Deserialize)]
struct Request {
    intervention_point: Point,
    snapshot: Value,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), BoxError> {
    let [_, manifest, request] = Vec::from_iter(env::args()).try_into().map_err(|_| "usage: bench MANIFEST REQUEST")?;
    let runtime = Runtime::from_path(manifest)?;
    let request: Request = serde_json::from_slice(&fs::read(request)?)?;
    let (mut samples, mut decision) = (Vec::new(), None);
    // The first round lets Go's heap reach its size.
    for _ in 0..2 {
        samples.clear();
        let round = Instant::now();
        while round.elapsed() < Duration::from_secs(1) {
            let started = Instant::now();
            let evaluation = runtime.evaluate(request.intervention_point, &request.snapshot, Mode::Enforce).await;
            decision = Some(evaluation.verdict.decision);
            drop(evaluation);
            samples.push(started.elapsed().as_nanos());
        }
    }
    samples.sort_unstable();
    let percentile = |rank: usize| samples[samples.len() * rank / 100];
    println!("{}", json!({"median_ns": percentile(50), "p99_ns": percentile(99), "decision": decision}));
    Ok(())
}
