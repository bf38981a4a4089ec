use std::future::ready;
use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use libacs::{Resolution, Runtime, StreamOptions};
use serde_json::{Value, json};

use crate::support::{Log, Source};
use crate::{cases, check, golden, items, mode, outcome_of, text, typed};

#[tokio::test]
async fn every_case() {
    let runtime = Runtime::from_path(golden("streams/manifest.yaml")).unwrap();
    for (name, case) in cases("streams") {
        let (expect, asked, approves) = (&case["expect"], Log::default(), case["approver"] == "allow");
        let questions = asked.clone();
        let guard = runtime.guard().mode(mode(&case)).resolver(move |escalation| {
            questions.push(escalation.point);
            ready(Ok(if approves { Resolution::allow(escalation.action_identity) } else { Resolution::deny() }))
        });
        let source = Source::new(items(&case["chunks"]).map(|chunk| Ok(text(chunk).into())));
        let ended = source.ended.clone();
        let mut stream = guard.stream(options(&case), 0, |_| ready(io::Result::Ok(source))).await.unwrap();

        let (mut released, mut early, mut blocked) = (String::new(), false, Value::Null);
        while let Some(piece) = stream.next_bytes().await.transpose() {
            match piece {
                Ok(bytes) => released += std::str::from_utf8(&bytes).unwrap(),
                Err(error) => blocked = outcome_of(&error)["reason"].take(),
            }
            early |= !ended.load(Ordering::SeqCst) && !deltas(&released).is_empty();
        }

        assert_eq!(Arc::strong_count(&ended), 1, "{name}: the source was not dropped");
        assert_eq!((&blocked, asked.len()), (&expect["blocked"], expect.get("asked").map_or(0, typed)), "{name}");
        check(
            &name,
            expect,
            &json!({"early": early, "text": deltas(&released)}),
            &["blocked", "asked", "within", "lacks"],
        );
        if let Some(within) = expect["within"].as_str() {
            assert!(within.starts_with(&deltas(&released)), "{name}");
            assert!(released.contains("Blocked by policy at post_model_call"), "{name}");
        }
        assert!(!expect["lacks"].as_str().is_some_and(|withheld| released.contains(withheld)), "{name}");
    }
}

fn options(case: &Value) -> StreamOptions {
    let format = case.get("format").map_or(libacs::StreamFormat::OpenAiChat, typed);
    let is_incremental = case["options"]["release"] == "incremental";
    let options = if is_incremental { StreamOptions::incremental(format) } else { StreamOptions::whole(format) };
    case["options"].get("holdback").map_or(options, |holdback| options.holdback(typed(holdback)))
}

fn deltas(sse: &str) -> String {
    let events = sse.lines().filter_map(|line| serde_json::from_str::<Value>(line.strip_prefix("data: ")?).ok());
    let places = ["/choices/0/delta/content", "/delta/text", "/delta"];
    events
        .filter_map(|event| places.iter().find_map(|place| Some(event.pointer(place)?.as_str()?.to_owned())))
        .collect()
}
