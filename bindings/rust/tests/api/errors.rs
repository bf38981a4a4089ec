//! Errors say what happened, and never show a snapshot.

use std::error::Error as _;
use std::future::ready;
use std::io;

use libacs::reason::REQUEST_INVALID;
use libacs::{Error, Mode, Point, Resolution, Runtime};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::{allow, blocked, escalate, forbidden, guard, load, manifest};

#[derive(Deserialize)]
struct Unwritable;

impl Serialize for Unwritable {
    fn serialize<S: serde::Serializer>(&self, _: S) -> Result<S::Ok, S::Error> {
        Err(serde::ser::Error::custom("secret"))
    }
}

#[tokio::test]
async fn no_error_shows_a_value() {
    let redacts = json!({"decision": "transform", "transform": {"path": "$policy_target", "value": "secret"}});
    let suspends = guard(escalate()).resolver(|asked| {
        assert!(!format!("{asked:?}").contains("secret"));
        assert!(!asked.policy_input.parse::<Vec<u8>>().unwrap_err().to_string().contains("secret"));
        ready(Ok(Resolution::suspend(asked.action_identity)))
    });
    let errors = [
        suspends.tool("send", json!("secret"), forbidden).await,
        guard(json!({"decision": "deny", "message": "secret"})).tool("send", json!("secret"), forbidden).await,
        guard(redacts.clone()).tool("send", 1, forbidden).await,
        guard(allow()).tool("send", Unwritable, forbidden).await,
        guard(allow()).resume(r#"{"intervention_point": "secret"}"#, Resolution::deny(), forbidden::<u8>).await,
    ]
    .map(Result::unwrap_err);
    assert!(matches!(errors[0], Error::Suspended(_)));
    for error in errors {
        assert!(!format!("{error} {error:?}").contains("secret"), "{error:?}");
    }

    let runtime = load(Runtime::builder(), manifest(redacts));
    let evaluation = runtime.evaluate(Point::PreModelCall, &json!({"model_request": 1}), Mode::Enforce).await;
    let target = evaluation.transformed_target().unwrap();
    assert_eq!(target.as_str(), "\"secret\"");
    assert!(!format!("{evaluation:?} {:?}", target.parse::<u8>()).contains("secret"));
}

#[tokio::test]
async fn an_actions_error_comes_back_as_it_was() {
    let fails = |_| ready(Err::<u8, _>(io::Error::from(io::ErrorKind::TimedOut)));
    let error = guard(allow()).tool("send", 1, fails).await.unwrap_err();
    assert_eq!(error.source().unwrap().downcast_ref::<io::Error>().unwrap().kind(), io::ErrorKind::TimedOut);
}

#[tokio::test]
async fn a_block_inside_an_action_stays_a_block() {
    let inner = guard(json!({"decision": "deny", "reason": "closed"}));
    blocked(guard(allow()).model(1, |request| inner.tool("send", request, forbidden)).await, "closed");
}

#[tokio::test]
async fn a_snapshot_that_is_no_object_blocks() {
    blocked(guard(allow()).snapshot(&[1]).tool("send", 1, forbidden).await, REQUEST_INVALID);
    blocked(guard(allow()).snapshot(&[1]).snapshot(&json!({})).tool("send", 1, forbidden).await, REQUEST_INVALID);
}

#[test]
fn an_unknown_option_fails_the_load() {
    let error = Runtime::builder().option("audit_lag", "stderr").load_text(&manifest(allow()).to_string()).unwrap_err();
    assert!(error.to_string().contains("audit_lag"), "{error}");
}
