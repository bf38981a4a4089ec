//! A flow that is dropped starts nothing, and its session and audit log still hear what has run.

use std::future::{pending, ready};
use std::time::Duration;
use std::{io, iter, thread};

use libacs::{BoxError, Error, Guard, Mode, Runtime, RuntimeBuilder, Session, StreamFormat, StreamOptions};
use serde_json::{Value, json};

use crate::support::{Folder, Log, Source, unless};
use crate::{allow, annotated, echo, load, manifest};

const WORDS: &str = "data: {\"choices\":[{\"delta\":{\"content\":\"some more words \"}}]}\n\n";

/// A directory store makes each step wait on the background thread.
fn logged(folder: &Folder) -> RuntimeBuilder {
    Runtime::builder().option("session_store", folder.path("sessions")).option("audit_log", folder.path("audit.jsonl"))
}

fn chat(builder: RuntimeBuilder, manifest: Value) -> Guard {
    load(builder, manifest).guard().session(Session::new("chat"))
}

/// A dropped flow ends in the background, so this waits for its line.
fn await_line(folder: &Folder, event: &str, point: &str) {
    for _ in 0..6000 {
        if folder.audit_lines().iter().any(|line| line["event"] == event && line["intervention_point"] == point) {
            return;
        }
        thread::sleep(Duration::from_millis(10));
    }
    panic!("no {event} at {point} in {:?}", folder.audit_lines());
}

#[tokio::test]
async fn an_action_that_is_dropped_has_failed() {
    let (folder, started) = (Folder::new(), Log::default());
    let guard = chat(logged(&folder), manifest(allow()));
    let hangs = |argument: u8| {
        started.push(argument);
        pending::<io::Result<u8>>()
    };
    assert!(unless(|| started.len() > 0, guard.tool("send", 1, hangs)).await.is_none());
    await_line(&folder, "failed", "post_tool_call");
}

#[tokio::test]
async fn an_action_that_panics_has_failed() {
    let folder = Folder::new();
    let guard = chat(logged(&folder), manifest(allow()));
    let task = tokio::spawn(async move { guard.tool("send", 1, crate::forbidden).await });
    assert!(task.await.unwrap_err().is_panic());
    await_line(&folder, "failed", "post_tool_call");
}

#[tokio::test]
async fn tokens_count_although_the_flow_is_dropped_while_its_response_is_judged() {
    let (folder, annotating, budgets) = (Folder::new(), Log::default(), Log::default());
    let (started, seen) = (annotating.clone(), budgets.clone());
    let builder = logged(&folder)
        .annotator(move |_| {
            started.push(());
            pending::<Result<Value, BoxError>>()
        })
        .policy(move |asked| {
            seen.push(&asked.input.parse::<Value>().unwrap()["snapshot"]["envelope"]["budgets"]["token_count"]);
            ready(Ok(allow()))
        });
    let guard = chat(builder, annotated("post_model_call", json!({"type": "classifier"})));
    let call = guard.model(1, |_| echo(json!({"usage": {"total_tokens": 42}})));
    assert!(unless(|| annotating.len() > 0, call).await.is_none());
    await_line(&folder, "blocked", "post_model_call");

    guard.tool("send", 1, echo).await.unwrap();
    assert_eq!(budgets.take(), json!([0, 42, 42]));
}

#[tokio::test]
async fn a_stream_that_is_dropped_drops_its_source_and_is_logged() {
    for (mode, event) in [(Mode::Enforce, "failed"), (Mode::EvaluateOnly, "decision")] {
        let (folder, source) = (Folder::new(), Source::new(iter::repeat_with(|| Ok(WORDS.into())).take(100)));
        let (guard, ended) = (chat(logged(&folder), manifest(allow())).mode(mode), source.ended.clone());
        let options = StreamOptions::incremental(StreamFormat::OpenAiChat).holdback(4).annotator_step(10);
        let mut stream = guard.stream(options, 1, |_| echo(source)).await.unwrap();
        assert!(stream.next_bytes().await.unwrap().is_some());
        drop(stream);
        assert_eq!(std::sync::Arc::into_inner(ended).map(|ended| ended.into_inner()), Some(false));
        await_line(&folder, event, "post_model_call");
    }
}

#[tokio::test]
async fn a_source_that_fails_releases_nothing_that_was_held() {
    let (folder, source) = (Folder::new(), Source::new([Ok(WORDS.into()), Err(io::ErrorKind::TimedOut.into())]));
    let guard = chat(logged(&folder), manifest(allow()));
    let mut stream = guard.stream(StreamOptions::whole(StreamFormat::OpenAiChat), 1, |_| echo(source)).await.unwrap();
    assert!(matches!(stream.next_bytes().await, Err(Error::Action(_))));
    assert!(stream.next_bytes().await.unwrap().is_none());
    await_line(&folder, "failed", "post_model_call");
}
