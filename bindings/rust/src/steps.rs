//! Answers each step of an evaluation that pauses for the host or for I/O.

use std::collections::BTreeMap;
use std::env;
use std::ffi::CStr;
use std::future::poll_fn;
use std::time::{Duration, Instant};

use futures_channel::oneshot;
use futures_util::future::{BoxFuture, FutureExt, MaybeDone, maybe_done};
use serde::Deserialize;
use serde_json::json;

use crate::callback::{Callback, Failure};
use crate::evaluation::Refusal;
use crate::{Json, Runtime, background, reason};

#[derive(Deserialize)]
struct Step {
    need: String,
    #[serde(default)]
    id: u64,
    #[serde(default)]
    name: String,
    #[serde(default)]
    ahead: Vec<Json>,
    #[serde(default)]
    was_ahead: bool,
    #[serde(default)]
    timeout_ms: u64,
    #[serde(default)]
    env: Vec<String>,
    invocation: Option<Json>,
}

impl Step {
    fn read(answer: &str) -> Option<Self> {
        answer.starts_with(r#"{"need":"#).then(|| serde_json::from_str(answer).ok())?
    }
}

/// What becomes of a paused evaluation whose future is dropped.
#[derive(Clone, Copy)]
pub(crate) enum OnDrop {
    Cancel,
    /// The action has run, and its session and audit log must still count it.
    Finish,
}

/// Returns the operation's last answer, and whether it had to wait for it.
pub(crate) async fn run(
    runtime: &Runtime,
    operation: &CStr,
    arguments: &str,
    on_drop: OnDrop,
) -> Result<(String, bool), Refusal> {
    let (mut answer, mut waited) = (runtime.handle.call(operation, arguments), false);
    let mut ahead = Ahead::default();
    while let Some(step) = Step::read(&answer) {
        let mut paused = Paused { runtime, id: step.id, on_drop: Some(on_drop), io: None };
        answer = if step.need == "io" {
            paused.io.insert(start_io(runtime, &step)).await.map_err(|_| {
                Refusal::new(reason::RESOURCE_LIMIT_EXCEEDED, "no thread was available to collect the library's answer")
            })?
        } else {
            reply(runtime, step.id, answer_of(runtime, &step, &answer, &mut ahead).await)
        };
        (paused.on_drop, waited) = (None, true);
    }
    Ok((answer, waited))
}

/// Takes an evaluation that nobody awaits to its end. The host's callbacks fail, as no task is left to run them.
pub(crate) fn finish_unattended(runtime: &Runtime, mut answer: String) {
    while let Some(step) = Step::read(&answer) {
        if step.need == "io" {
            return stop_awaiting(runtime, start_io(runtime, &step));
        }
        answer = reply(runtime, step.id, Err(DROPPED));
    }
}

const DROPPED: Failure = Failure::Failed("the call was dropped");

struct Paused<'a> {
    runtime: &'a Runtime,
    id: u64,
    /// It is `None` once the step is answered.
    on_drop: Option<OnDrop>,
    io: Option<oneshot::Receiver<String>>,
}

impl Drop for Paused<'_> {
    fn drop(&mut self) {
        let Self { runtime, id, .. } = *self;
        match (self.on_drop, self.io.take()) {
            (None, _) => {}
            (Some(OnDrop::Cancel), _) => drop(runtime.handle.call(c"cancel", &json!({"id": id}).to_string())),
            (Some(OnDrop::Finish), None) => finish_unattended(runtime, reply(runtime, id, Err(DROPPED))),
            (Some(OnDrop::Finish), Some(io)) => stop_awaiting(runtime, io),
        }
    }
}

fn start_io(runtime: &Runtime, step: &Step) -> oneshot::Receiver<String> {
    let env: BTreeMap<_, _> = step.env.iter().filter_map(|name| Some((name, env::var(name).ok()?))).collect();
    let (sender, receiver) = oneshot::channel();
    let owner = runtime.clone();
    background::answer(&runtime.handle, json!({"id": step.id, "env": env}), move |answer| {
        if let Err(answer) = sender.send(answer) {
            finish_unattended(&owner, answer);
        }
    });
    receiver
}

/// Leaves the rest to the collecting thread, unless that has already delivered its answer.
fn stop_awaiting(runtime: &Runtime, mut io: oneshot::Receiver<String>) {
    io.close();
    if let Ok(Some(answer)) = io.try_recv() {
        finish_unattended(runtime, answer);
    }
}

/// The annotators that were started ahead of their turn, by name.
type Ahead<'a> = BTreeMap<String, MaybeDone<BoxFuture<'a, Result<Json, Failure>>>>;

async fn answer_of<'a>(runtime: &'a Runtime, step: &Step, text: &str, ahead: &mut Ahead<'a>) -> Result<Json, Failure> {
    for text in &step.ahead {
        let later: Step = serde_json::from_str(text.as_str()).map_err(|_| UNKNOWN)?;
        let (name, text) = (later.name.clone(), text.clone());
        ahead.insert(name, maybe_done(async move { dispatch(runtime, &later, text.as_str()).await }.boxed()));
    }
    let mut own = match ahead.remove(&step.name).filter(|_| step.was_ahead) {
        Some(MaybeDone::Done(answer)) => return answer,
        Some(MaybeDone::Future(running)) => running,
        _ => dispatch(runtime, step, text).boxed(),
    };
    poll_fn(|context| {
        let polled = own.poll_unpin(context);
        ahead.values_mut().for_each(|other| _ = other.poll_unpin(context));
        polled
    })
    .await
}

const UNKNOWN: Failure = Failure::Failed("this crate cannot answer the step");

async fn dispatch(runtime: &Runtime, step: &Step, text: &str) -> Result<Json, Failure> {
    async fn call<'a, Q: Deserialize<'a>>(
        callback: &Option<Callback<Q, Json>>,
        request: &'a str,
        timeout_ms: u64,
    ) -> Result<Json, Failure> {
        let (Some(callback), Ok(request)) = (callback, serde_json::from_str(request)) else {
            return Err(UNKNOWN);
        };
        callback.call(request, Instant::now().checked_add(Duration::from_millis(timeout_ms))).await
    }
    match (step.need.as_str(), &step.invocation) {
        ("annotator", _) => call(&runtime.annotator, text, step.timeout_ms).await,
        ("policy", Some(invocation)) => call(&runtime.policy, invocation.as_str(), step.timeout_ms).await,
        _ => Err(UNKNOWN),
    }
}

fn reply(runtime: &Runtime, id: u64, output: Result<Json, Failure>) -> String {
    let arguments = match output {
        Ok(output) => json!({"id": id, "output": output.as_str()}),
        Err(Failure::Failed(detail)) => json!({"id": id, "failure": "failed", "detail": detail}),
        Err(Failure::TimedOut) => json!({"id": id, "failure": "timed_out"}),
    };
    runtime.handle.call(c"answer", &arguments.to_string())
}
