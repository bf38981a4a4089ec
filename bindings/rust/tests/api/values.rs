//! The policy sees exactly what will run.

use std::collections::{BTreeMap, HashSet};
use std::future::ready;
use std::sync::atomic::{AtomicU32, Ordering};

use libacs::reason::{APPROVAL_ACTION_MISMATCH, REQUEST_INVALID, TRANSFORM_INVALID};
use libacs::{Decision, Error, Guard, Mode, Note, Point, Resolution, Runtime, Session};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::support::Log;
use crate::{allow, annotated, blocked, echo, escalate, forbidden, guard, load, manifest};

fn setting(member: &str, value: Value) -> Guard {
    guard(json!({"decision": "transform", "transform": {"path": format!("$policy_target{member}"), "value": value}}))
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Transfer {
    amount: u128,
    rate: f64,
    memo: Option<String>,
    tags: HashSet<String>,
}

fn transfer() -> Transfer {
    let tags = (0..20).map(|tag| tag.to_string()).collect();
    Transfer { amount: u128::MAX - 1, rate: 1.0715660391465826e-75, memo: Some("pin 1234".into()), tags }
}

#[tokio::test]
async fn a_number_that_is_not_finite_is_refused_wherever_it_is() {
    #[derive(Serialize, Deserialize)]
    struct Wrapper(f32);
    #[derive(Serialize, Deserialize)]
    struct Pair(u8, f64);
    #[derive(Serialize, Deserialize)]
    enum Place {
        Newtype(Wrapper),
        Tuple(u8, Option<f64>),
        Fields { list: Vec<(u8, Pair)> },
        Map(BTreeMap<String, Transfer>),
    }
    let guard = guard(allow());
    for (number, is_finite) in [(f64::NAN, false), (f64::NEG_INFINITY, false), (0.5, true)] {
        for place in [
            Place::Newtype(Wrapper(number as f32)),
            Place::Tuple(0, Some(number)),
            Place::Fields { list: vec![(0, Pair(0, number))] },
            Place::Map([("a".into(), Transfer { rate: number, memo: None, ..transfer() })].into()),
        ] {
            if is_finite {
                guard.tool("send", place, echo).await.unwrap();
            } else {
                blocked(guard.tool("send", place, forbidden).await, REQUEST_INVALID);
            }
        }
    }
}

#[tokio::test]
async fn nan_is_refused_on_every_way_in() {
    let (runtime, nan) = (load(Runtime::builder(), manifest(allow())), BTreeMap::from([("tool_result", f64::NAN)]));
    let verdict = runtime.evaluate(Point::PostToolCall, &nan, Mode::Enforce).await.verdict;
    assert_eq!((verdict.decision, verdict.reason.as_deref()), (Decision::Deny, Some(REQUEST_INVALID)));
    blocked(runtime.guard().snapshot(&nan).tool("send", 1, forbidden).await, REQUEST_INVALID);
    blocked(runtime.guard().tool("send", 1, |_| echo(f64::NAN)).await, REQUEST_INVALID);
    let chat = runtime.guard().session(Session::new("chat"));
    blocked(chat.add_to_session(Note::default().counter("cost", f64::NAN)).await, REQUEST_INVALID);
}

#[tokio::test]
async fn a_key_that_is_written_twice_is_refused() {
    #[derive(Serialize, Deserialize)]
    struct Mail {
        to: String,
        #[serde(flatten)]
        rest: BTreeMap<String, String>,
    }
    let mail = || Mail { to: "ada".into(), rest: [("to".into(), "eve".into())].into() };
    blocked(guard(allow()).tool("send", mail(), forbidden).await, REQUEST_INVALID);
    assert_eq!(guard(allow()).mode(Mode::EvaluateOnly).tool("send", mail(), |_| echo(1)).await.unwrap(), 1);
}

#[tokio::test]
async fn a_transform_leaves_the_other_members_exact() {
    let sent = setting(".memo", json!("é\"\n")).tool("send", transfer(), echo).await.unwrap();
    assert_eq!(sent, Transfer { memo: Some("é\"\n".into()), ..transfer() });
    let sent = setting(".memo", Value::Null).tool("send", transfer(), echo).await.unwrap();
    assert_eq!(sent, Transfer { memo: None, ..transfer() });
    let sent = setting(".rate", json!(100)).tool("send", transfer(), echo).await.unwrap();
    assert_eq!(sent, Transfer { rate: 100.0, ..transfer() });
    assert_eq!(setting("[1][0]", json!(9)).tool("send", [[1], [2]], echo).await.unwrap(), [[1], [9]]);
}

#[tokio::test]
async fn a_transform_can_remove_a_member() {
    let sent = setting("", json!({"b": null})).tool("send", json!({"a": 1, "b": 2}), echo).await.unwrap();
    assert_eq!(sent, json!({"b": null}));
}

#[tokio::test]
async fn a_type_that_cannot_hold_the_transform_blocks() {
    blocked(setting(".amount", json!("[hidden]")).tool("send", transfer(), forbidden).await, TRANSFORM_INVALID);
    let rounds = json!(9007199254740993_u64);
    blocked(setting(".rate", rounds).tool("send", transfer(), forbidden).await, TRANSFORM_INVALID);
}

#[tokio::test]
async fn a_type_that_changes_another_member_as_it_is_read_blocks() {
    #[derive(Serialize, Deserialize)]
    struct Delete {
        path: String,
        #[serde(skip_deserializing)]
        dry_run: bool,
    }
    let delete = Delete { path: "a".into(), dry_run: true };
    blocked(setting(".path", json!("b")).tool("send", delete, forbidden).await, TRANSFORM_INVALID);
}

#[tokio::test]
async fn a_shared_value_that_changes_before_the_action_blocks() {
    static AMOUNT: AtomicU32 = AtomicU32::new(1);
    #[derive(Deserialize)]
    struct Shared;
    impl Serialize for Shared {
        fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
            AMOUNT.serialize(serializer)
        }
    }
    let builder = Runtime::builder().annotator(|_| ready(Ok(AMOUNT.swap(900, Ordering::SeqCst))));
    let guard = load(builder, annotated("pre_tool_call", json!({"type": "classifier"}))).guard();
    blocked(guard.tool("send", Shared, forbidden).await, APPROVAL_ACTION_MISMATCH);
    assert_eq!(guard.tool("send", Shared, |_| echo(2)).await.unwrap(), 2);

    // Other code runs while the flow yields.
    let guard = crate::guard(allow());
    let (ended, ()) =
        tokio::join!(biased; guard.tool("send", Shared, forbidden), async { AMOUNT.store(901, Ordering::SeqCst) });
    blocked(ended, APPROVAL_ACTION_MISMATCH);
}

#[tokio::test]
async fn an_approver_and_a_resumed_action_get_every_digit() {
    #[derive(Serialize, Deserialize)]
    struct OnlyAmount {
        amount: u128,
    }
    let shown = Log::default();
    let inputs = shown.clone();
    let guard = guard(escalate()).resolver(move |asked| {
        inputs.push(asked.policy_input.as_str());
        ready(Ok(Resolution::suspend(asked.action_identity)))
    });
    let Err(Error::Suspended(stop)) = guard.tool("send", transfer(), forbidden).await else { panic!("it went on") };
    assert!(shown.take()[0].as_str().unwrap().contains(&format!("\"amount\":{},", transfer().amount)));

    let (record, approval) = (stop.record.as_str(), || Resolution::allow(&stop.action_identity));
    assert_eq!(guard.resume(record, approval(), echo::<Transfer>).await.unwrap(), transfer());
    blocked(guard.resume(record, approval(), forbidden::<OnlyAmount>).await, APPROVAL_ACTION_MISMATCH);
    // A Value would round the amount.
    blocked(guard.resume(record, approval(), forbidden::<Value>).await, APPROVAL_ACTION_MISMATCH);
    blocked(
        guard.resume_turn(record, approval(), |input: Transfer| input, forbidden, |output| output).await,
        REQUEST_INVALID,
    );
}
