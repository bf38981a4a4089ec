use std::future::ready;

use libacs::{BoxError, LoadError, Runtime};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::support::{Folder, Log};
use crate::{cases, check, items, members, mode, text, typed};

#[tokio::test]
async fn every_case() {
    for (name, case) in cases("") {
        let (expect, folder, dispatched) = (&case["expect"], Folder::new(), Log::default());
        let loaded = load(&case, name.starts_with("vectors.json"), &folder, dispatched.clone());
        let shown = if let Some(reason) = expect.get("load_error") {
            let error = loaded.expect_err(&name);
            assert_eq!(&error.reason, reason, "{name}");
            error.to_string()
        } else {
            let runtime = loaded.expect(&name);
            let result = runtime.evaluate(typed(&case["intervention_point"]), &case["snapshot"], mode(&case)).await;
            let seen = json!({
                "decision": result.verdict.decision,
                "reason": result.verdict.reason,
                "message": result.verdict.message,
                "result_labels": result.verdict.result_labels,
                "transform_applied": result.transformed_target().is_some(),
                "transformed": result.transformed_target(),
                "canonical_input": dispatched.take()[0],
                "input_identity": result.input_identity,
                "enforced_identity": result.action_identity,
            });
            check(&name, expect, &seen, &["mentions", "omits"]);
            result.diagnostics.iter().map(|diagnostic| format!("{diagnostic}\n")).collect()
        };
        items(&expect["mentions"]).for_each(|part| assert!(shown.contains(text(part)), "{name}: {shown}"));
        items(&expect["omits"]).for_each(|part| assert!(!shown.contains(text(part)), "{name}: {shown}"));
    }
}

fn output(given: &Value) -> Result<Box<RawValue>, BoxError> {
    Ok(RawValue::from_string(given.as_str().ok_or("the callback fails")?.to_owned())?)
}

fn load(case: &Value, always_dispatches: bool, folder: &Folder, dispatched: Log) -> Result<Runtime, LoadError> {
    let mut builder = Runtime::builder();
    for (name, value) in members(&case["options"]) {
        builder = builder.option(name, value.clone());
    }
    if let Some(outputs) = case.get("annotator_outputs").cloned() {
        builder = builder.annotator(move |request| ready(output(&outputs[request.name])));
    }
    if always_dispatches || case.get("policy_output").is_some() {
        let verdict = case["policy_output"].clone();
        builder =
            builder.policy(move |request| ready(output(&verdict).inspect(|_| dispatched.push(request.input.as_str()))));
    }
    if let Some(chain) = case.get("manifest_chain") {
        return builder.load_chain(&Vec::from_iter(items(chain).map(text)));
    }
    let Some(files) = case.get("files") else { return builder.load_text(text(&case["manifest"])) };
    for (name, content) in members(files) {
        folder.write(name, text(content));
    }
    builder.load_path(folder.write("manifest.yaml", text(&case["manifest"])))
}
