//! What the golden corpus cannot show, because only Rust has it.

mod callbacks;
mod dropping;
mod errors;
#[path = "../support/mod.rs"]
mod support;
mod values;
mod waiting;

use std::future::{Ready, ready};
use std::io;

use libacs::{
    Error, Guard, Mode, Point, ReleasedStream, Resolution, Runtime, RuntimeBuilder, StreamFormat, StreamOptions,
};
use serde_json::{Value, json};

/// Binds a tool's and a model's points. The first of each pair gives `verdict`, and the second allows.
fn manifest(verdict: Value) -> Value {
    let bind = |target: &str, id: &str| json!({"policy_target": target, "policy": {"id": id}});
    json!({
        "agent_control_specification_version": "0.3.1-beta",
        "policies": {"first": {"type": "test", "verdict": verdict}, "open": {"type": "test", "verdict": allow()}},
        "intervention_points": {
            "pre_tool_call": bind("$.tool_call.args", "first"),
            "post_tool_call": bind("$.tool_result", "open"),
            "pre_model_call": bind("$.model_request", "first"),
            "post_model_call": bind("$.model_response", "open"),
        },
    })
}

fn annotated(point: &str, annotator: Value) -> Value {
    let mut manifest = manifest(allow());
    manifest["annotators"] = json!({"check": annotator});
    manifest["intervention_points"][point]["annotations"] = json!({"check": {"from": "$policy_target"}});
    manifest
}

fn load(builder: RuntimeBuilder, manifest: Value) -> Runtime {
    builder.load_text(&manifest.to_string()).unwrap()
}

fn guard(verdict: Value) -> Guard {
    load(Runtime::builder(), manifest(verdict)).guard()
}

fn allow() -> Value {
    json!({"decision": "allow"})
}

fn escalate() -> Value {
    json!({"decision": "escalate"})
}

fn echo<T>(value: T) -> Ready<io::Result<T>> {
    ready(Ok(value))
}

fn forbidden<T>(_: T) -> Ready<io::Result<Value>> {
    panic!("the action ran")
}

/// Returns all that the block shows.
#[track_caller]
fn blocked<T>(ended: Result<T, Error>, reason: &str) -> String {
    let Err(Error::Blocked(blocked)) = ended else { panic!("it was not blocked") };
    assert_eq!(blocked.evaluation.verdict.reason.as_deref(), Some(reason), "{blocked:?}");
    format!("{blocked:?}")
}

#[test]
fn the_types_and_their_futures_cross_threads() {
    fn spawnable(_: impl Future + Send) {}
    fn shared<T: Send + Sync + 'static>() {}
    fn sent<T: Send + Unpin + 'static>() {}
    shared::<(Runtime, Guard, Error, libacs::LoadError)>();
    sent::<ReleasedStream>();

    let runtime = load(Runtime::builder(), manifest(allow()));
    let guard = runtime.guard();
    spawnable(runtime.evaluate(Point::Input, &json!({}), Mode::Enforce));
    spawnable(guard.turn(1, |input| input, echo, |response| response));
    spawnable(guard.resume_turn("", Resolution::deny(), |input: u8| input, echo, |response| response));
    spawnable(guard.stream(StreamOptions::whole(StreamFormat::OpenAiChat), 1, |_| echo(support::Source::new([]))));
}

#[tokio::test]
async fn a_guard_keeps_its_earlier_snapshot_and_observers() {
    let (sender, seen) = std::sync::mpsc::channel();
    let observer = |name: &'static str| {
        let sender = sender.clone();
        move |_, _: &_| sender.send(name).unwrap()
    };
    let base = guard(escalate()).snapshot(&json!({"tenant": "acme", "user": "nobody"})).observer(observer("first"));
    let derived = base.snapshot(&json!({"user": "kim"})).observer(observer("second"));
    let asking = derived.resolver(|asked| ready(Ok(Resolution::suspend(asked.action_identity))));
    let Err(Error::Suspended(suspended)) = asking.tool("send", 1, forbidden).await else { panic!("it went on") };
    let record: Value = suspended.record.parse().unwrap();
    let input: Value = serde_json::from_str(record["policy_input"].as_str().unwrap()).unwrap();
    assert_eq!([&input["snapshot"]["tenant"], &input["snapshot"]["user"]], ["acme", "kim"]);
    assert_eq!(input["snapshot"]["tool_call"]["name"], "send");
    assert_eq!(Vec::from_iter(seen.try_iter())[..2], ["first", "second"]);
}

#[test]
fn the_crate_has_the_version_of_the_library() {
    assert_eq!(env!("CARGO_PKG_VERSION"), include_str!("../../../../VERSION").trim());
}

#[tokio::test]
async fn a_reload_swaps_the_policy_unless_the_new_one_is_bad() {
    let folder = support::Folder::new();
    let runtime = Runtime::from_path(folder.write("manifest.json", &manifest(allow()).to_string())).unwrap();
    let guard = runtime.guard();

    folder.write("manifest.json", "{");
    assert_eq!(runtime.reload().unwrap_err().reason, libacs::reason::MANIFEST_INVALID);
    assert_eq!(guard.tool("send", 1, echo).await.unwrap(), 1);

    folder.write("manifest.json", &manifest(json!({"decision": "deny", "reason": "closed"})).to_string());
    runtime.reload().unwrap();
    blocked(guard.tool("send", 1, forbidden).await, "closed");
}
