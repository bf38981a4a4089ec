//! A callback that panics, fails or hangs denies.

use std::future::{Ready, pending, ready};
use std::thread;
use std::time::Duration;

use libacs::reason::{ANNOTATION_FAILED, ANNOTATION_TIMEOUT, APPROVAL_RESOLVER_FAILED, POLICY_INVOCATION_FAILED};
use libacs::{BoxError, Mode, Point, Resolution, Runtime};
use serde_json::{Value, json};

use crate::support::Log;
use crate::{allow, annotated, blocked, echo, escalate, forbidden, guard, load, manifest};

fn classifier() -> Value {
    annotated("pre_tool_call", json!({"type": "classifier", "threshold": 3}))
}

fn panics_at_once<Q, A>(_: Q) -> Ready<Result<A, BoxError>> {
    panic!("secret")
}

async fn panics_later<Q>(_: Q) -> Result<Value, BoxError> {
    tokio::task::yield_now().await;
    panic!("secret")
}

#[tokio::test]
async fn an_annotator_gets_its_declaration_and_the_policy_gets_its_output() {
    let seen = Log::default();
    let inputs = seen.clone();
    let builder = Runtime::builder()
        .annotator(|asked| async move {
            let input: Value = asked.input.parse()?;
            Ok(json!([asked.name, asked.config["threshold"], input["policy_target"]["value"]]))
        })
        .policy(move |asked| {
            inputs.push((asked.kind, &asked.input.parse::<Value>().unwrap()["annotations"]));
            ready(Ok(allow()))
        });
    load(builder, classifier()).guard().tool("send", 7, echo).await.unwrap();
    assert_eq!(seen.take()[0], json!(["test", {"check": ["check", 3, 7]}]));
}

#[tokio::test]
async fn an_annotator_or_a_policy_that_does_not_answer_denies() {
    let builder = || Runtime::builder().option("annotator_timeout_ms", 60_000);
    let hangs = || pending::<Result<Value, BoxError>>();
    for (builder, manifest, reason) in [
        (builder().annotator(panics_at_once::<_, Value>), classifier(), ANNOTATION_FAILED),
        (builder().annotator(panics_later), classifier(), ANNOTATION_FAILED),
        (builder().annotator(|_| ready(Err::<Value, _>("secret".into()))), classifier(), ANNOTATION_FAILED),
        (builder().annotator(|_| ready(Ok(f64::NAN))), classifier(), ANNOTATION_FAILED),
        (builder().annotator(move |_| hangs()).option("annotator_timeout_ms", 20), classifier(), ANNOTATION_TIMEOUT),
        (builder().policy(panics_later), manifest(allow()), POLICY_INVOCATION_FAILED),
        (
            builder().policy(move |_| hangs()).option("policy_timeout_ms", 20),
            manifest(allow()),
            POLICY_INVOCATION_FAILED,
        ),
    ] {
        let shown = blocked(load(builder, manifest).guard().tool("send", 1, forbidden).await, reason);
        assert!(!shown.contains("secret"));
    }
}

#[tokio::test]
async fn a_resolver_or_an_observer_that_panics_blocks() {
    blocked(guard(escalate()).resolver(panics_at_once).tool("send", 1, forbidden).await, APPROVAL_RESOLVER_FAILED);
    blocked(guard(allow()).observer(|_, _| panic!()).tool("send", 1, forbidden).await, POLICY_INVOCATION_FAILED);
}

#[tokio::test]
async fn a_resolver_that_holds_its_thread_past_the_timeout_can_only_deny() {
    for (on_timeout, approves, reason) in [("deny", true, APPROVAL_RESOLVER_FAILED), ("allow", false, "ask")] {
        let mut manifest = manifest(json!({"decision": "escalate", "reason": "ask"}));
        manifest["approval"] = json!({"timeout_seconds": 1, "on_timeout": on_timeout});
        let guard = load(Runtime::builder(), manifest).guard().allow_on_approval_timeout().resolver(move |asked| {
            thread::sleep(Duration::from_millis(1050));
            ready(Ok(if approves { Resolution::allow(asked.action_identity) } else { Resolution::deny() }))
        });
        blocked(guard.tool("send", 1, forbidden).await, reason);
    }
}

#[tokio::test]
async fn concurrent_annotators_run_together_and_fail_in_order() {
    for fails in [false, true] {
        let asked = Log::default();
        let builder = Runtime::builder().option("concurrent_annotators", true).annotator(move |request| {
            let asked = asked.clone();
            async move {
                asked.push(&request.name);
                while asked.len() < 3 {
                    tokio::task::yield_now().await;
                }
                if fails && request.name != "a" { Err("no".into()) } else { Ok(request.name) }
            }
        });
        let runtime = builder.load_text(include_str!("../../../../tests/golden/together.yaml")).unwrap();
        let result = runtime.evaluate(Point::Input, &json!({"input": 1}), Mode::Enforce).await;
        if fails {
            assert!(result.diagnostics[0].message.starts_with("annotator b:"));
        } else {
            assert_eq!(result.verdict.reason.as_deref(), Some("abcd"));
        }
    }
}
