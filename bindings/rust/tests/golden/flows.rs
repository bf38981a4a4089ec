//! The crate takes no runtime of the host's own, so the cases with `own_runtime` run on the library.

use std::convert::identity;
use std::future::{pending, ready};
use std::sync::{Arc, Mutex};

use libacs::{
    BoxError, Error, Escalation, Guard, LabelTracker, Point, Resolution, Runtime, StreamFormat, StreamOptions,
};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::{Value, json};

use crate::support::{Log, Source, unless};
use crate::{cases, check, golden, items, members, mode, outcome_of, read, text};

#[tokio::test]
async fn on_the_library() {
    play_all(false).await;
}

#[tokio::test]
async fn with_a_dispatcher() {
    play_all(true).await;
}

async fn play_all(dispatches: bool) {
    for (name, case) in cases("flows") {
        let (options, judged) = (&case["options"], dispatches.then(Log::default));
        let mut host = Host {
            runtime: load(&case["manifest"], options, judged.clone()),
            options,
            tracker: options.get("labels").map(|labels| LabelTracker::new(items(labels).map(text))),
            record: Value::Null,
            is_turn: case["script"][0]["call"] == "turn",
        };
        for call in items(&case["script"]) {
            if let Some(patch) = call.get("manifest") {
                host.runtime = load(patch, options, judged.clone());
            }
            let mut seen = host.play(call).await;
            seen["judged"] = json!(judged.as_ref().map(Log::take));
            assert_eq!(&seen["asked"], call["expect"].get("asked").unwrap_or(&json!([])), "{name}");
            check(&name, &call["expect"], &seen, if dispatches { &["edits"] } else { &["edits", "judged"] });
        }
    }
}

fn patched(target: &Value, patch: &Value) -> Value {
    if !patch.is_object() {
        return patch.clone();
    }
    let mut merged = target.as_object().cloned().unwrap_or_default();
    for (name, member) in members(patch) {
        match member {
            Value::Null => merged.remove(name),
            _ => merged.insert(name.clone(), patched(&target[name], member)),
        };
    }
    merged.into()
}

fn load(patch: &Value, options: &Value, judged: Option<Log>) -> Runtime {
    let mut builder = Runtime::builder().option("max_stream_bytes", options["max_stream_bytes"].as_u64().unwrap_or(0));
    if let Some(judged) = judged {
        builder = builder.policy(move |request| {
            let input: Value = request.input.parse().unwrap();
            judged.push([&input["intervention_point"], &input["snapshot"]]);
            ready(Ok(request.adapter_config["verdict"].clone()))
        });
    }
    builder.load_text(&patched(&read(&golden("flows/manifest.json")), patch).to_string()).unwrap()
}

/// A call's first value. It is shared, so that an approver can change it.
#[derive(Clone)]
struct Subject<const STUBBORN: bool>(Option<Arc<Mutex<Value>>>);

impl<const STUBBORN: bool> Serialize for Subject<STUBBORN> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match &self.0 {
            Some(value) => value.lock().unwrap().serialize(serializer),
            None => f64::NAN.serialize(serializer),
        }
    }
}

impl<'de, const STUBBORN: bool> Deserialize<'de> for Subject<STUBBORN> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let value = Value::deserialize(deserializer)?;
        Ok(Self(Some(Arc::new(Mutex::new(if STUBBORN { json!({"body": "in"}) } else { value })))))
    }
}

fn resolution(answer: &Value, identity: &str) -> Resolution {
    match text(answer) {
        "allow" | "change_value" => Resolution::allow(identity),
        "deny" => Resolution::deny(),
        "suspend" => Resolution::suspend(identity),
        "other_identity" => Resolution::allow("sha256:other"),
        "no_identity" => Resolution::allow(""),
        // A Resolution cannot be nonsense, so a panic is the nearest.
        other => panic!("{other} is no outcome"),
    }
}

struct Host<'a> {
    runtime: Runtime,
    options: &'a Value,
    tracker: Option<LabelTracker>,
    record: Value,
    is_turn: bool,
}

impl Host<'_> {
    /// Returns what the call did, under the names in `expect`.
    async fn play(&mut self, call: &Value) -> Value {
        let (asked, received, decided) = (Log::default(), Log::default(), Log::default());
        let value = Arc::new(Mutex::new(call["value"].clone()));
        let observed = decided.clone();
        let guard = self.guard(call, asked.clone(), value.clone()).observer(move |point, _| observed.push(point));
        let is_cancelled = || match call["cancel"].as_str() {
            Some("before") => true,
            Some("decision") => decided.len() > 0,
            Some("approval") => asked.len() > 0,
            other => other.is_some_and(|moment| panic!("unknown moment {moment}")),
        };
        let ended = unless(is_cancelled, async {
            match call["value_is"].as_str() {
                Some("stubborn") => self.call(&guard, call, Subject::<true>(Some(value)), &received).await,
                kind => self.call(&guard, call, Subject::<false>(kind.is_none().then_some(value)), &received).await,
            }
        })
        .await;
        if let Some(Err(Error::Suspended(suspended))) = &ended {
            self.record = suspended.record.parse().unwrap();
        }
        json!({
            "outcome": ended.map_or(json!({"cancelled": true}), |ended| ended.unwrap_or_else(|error| outcome_of(&error))),
            "asked": asked.take(),
            "received": received.take(),
            "labels": self.tracker.as_ref().map(LabelTracker::labels),
        })
    }

    fn guard(&self, call: &Value, asked: Log, value: Arc<Mutex<Value>>) -> Guard {
        let mut snapshot = call.get("snapshot").cloned().unwrap_or(json!({}));
        for (index, argument) in items(&call["other_arguments"]).enumerate() {
            snapshot["other_arguments"][(index + 1).to_string()] = argument.clone();
        }
        let mut guard = self.runtime.guard().mode(mode(call)).snapshot(&snapshot);
        if let Some(id) = call["tool_call_id"].as_str() {
            guard = guard.tool_call_id(id);
        }
        if let Some(tracker) = &self.tracker {
            guard = guard.labels(tracker.clone());
        }
        if self.options["unbound_points"] == "skip" {
            guard = guard.skip_unbound_points();
        }
        if self.options["allow_on_approval_timeout"] == true {
            guard = guard.allow_on_approval_timeout();
        }
        let Some(answer) = call.get("approver").cloned() else { return guard };
        let resolver = move |escalation: Escalation| {
            asked.push(escalation.point);
            let (answer, value) = (answer.clone(), value.clone());
            async move {
                match text(&answer) {
                    "fail" => return Err("the approver fails".into()),
                    "never" => pending().await,
                    "change_value" => value.lock().unwrap()["body"] = json!("other"),
                    _ => {}
                }
                Ok(resolution(&answer, &escalation.action_identity))
            }
        };
        match self.options["register_as"].as_str() {
            Some(name) => guard.named_resolver(name, resolver),
            None => guard.resolver(resolver),
        }
    }

    async fn call<const S: bool>(
        &self,
        guard: &Guard,
        call: &Value,
        subject: Subject<S>,
        received: &Log,
    ) -> Result<Value, Error> {
        let act = async |argument: Subject<S>| -> Result<Value, BoxError> {
            received.push(&argument);
            match call["action"].as_str() {
                Some("fail") => return Err("the action fails".into()),
                Some("clear_argument") => *argument.0.unwrap().lock().unwrap() = json!({}),
                _ => {}
            }
            Ok(call["returns"].clone())
        };
        let returned = match text(&call["call"]) {
            "run" => guard.run(subject, act).await,
            "model" => guard.model(subject, act).await,
            "tool" => guard.tool("send", subject, act).await,
            "lifecycle" => guard.lifecycle(subject, act).await,
            "turn" => guard.turn(subject, identity, act, identity).await,
            "shutdown" => return guard.point(Point::AgentShutdown, subject).await.map(|_| json!({"passes": true})),
            "stream" => {
                let model = async |request| act(request).await.map(|sse| Source::new([Ok(text(&sse).into())]));
                let mut stream = guard.stream(StreamOptions::whole(StreamFormat::OpenAiChat), subject, model).await?;
                let mut released = Vec::new();
                while let Some(bytes) = stream.next_bytes().await? {
                    released.extend(bytes);
                }
                return Ok(json!({"releases": String::from_utf8(released).unwrap()}));
            }
            "resume" => {
                let record = patched(&self.record, call.get("edit_record").unwrap_or(&json!({})));
                let resolution = resolution(&call["resolution"], text(&record["action_identity"]));
                if self.is_turn {
                    guard.resume_turn(&record.to_string(), resolution, identity, act, identity).await
                } else {
                    guard.resume(&record.to_string(), resolution, act).await
                }
            }
            other => panic!("unknown call {other}"),
        };
        Ok(json!({"returns": returned?}))
    }
}
