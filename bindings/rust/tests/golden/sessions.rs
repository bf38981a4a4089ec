use std::pin::Pin;
use std::sync::{Arc, Mutex};

use libacs::{BoxError, Error, Guard, Note, Resolution, Runtime, Session};
use serde_json::{Value, json};

use crate::support::{Folder, Log};
use crate::{cases, check, golden, items, members, outcome_of, text};

const VARYING: [&str; 5] = ["audit_version", "time", "input_identity", "action_identity", "policy_digest"];

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn on_the_memory_store() {
    play_all(|_| "memory".into()).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn on_a_directory() {
    play_all(|folder| folder.path("sessions")).await;
}

async fn play_all(store: fn(&Folder) -> String) {
    for (name, case) in cases("sessions") {
        let folder = Folder::new();
        let builder =
            Runtime::builder().option("session_store", store(&folder)).option("audit_log", folder.path("audit.jsonl"));
        let runtime = builder.load_path(golden("sessions/manifest.yaml")).unwrap();
        let host = Arc::new(Host { name, runtime, folder, record: Mutex::default() });
        for call in items(&case["script"]) {
            host.clone().play(call.clone()).await;
        }
    }
}

fn resolution(answer: &Value, identity: &str) -> Resolution {
    match text(answer) {
        "allow" => Resolution::allow(identity),
        "suspend" => Resolution::suspend(identity),
        "deny" => Resolution::deny(),
        other => panic!("unknown answer {other}"),
    }
    .approver("kim")
}

struct Host {
    name: String,
    runtime: Runtime,
    folder: Folder,
    /// The last record, and its identity.
    record: Mutex<(String, String)>,
}

impl Host {
    /// It is boxed because a resolver plays the call that comes `meanwhile`.
    fn play(self: Arc<Self>, call: Value) -> Pin<Box<dyn Future<Output = ()> + Send>> {
        Box::pin(async move {
            let (asked, received, logged) = (Log::default(), Log::default(), self.folder.audit_lines().len());
            let tasks = Vec::from_iter((0..call["times"].as_u64().unwrap_or(1)).map(|_| {
                tokio::spawn(self.clone().call(self.guard(&call, asked.clone()), call.clone(), received.clone()))
            }));
            let (mut outcomes, mut diagnostics) = (Vec::new(), String::new());
            for task in tasks {
                outcomes.push(task.await.unwrap().unwrap_or_else(|error| {
                    if let Error::Suspended(stop) = &error {
                        *self.record.lock().unwrap() = (stop.record.as_str().into(), stop.action_identity.clone());
                    }
                    diagnostics = error.to_string();
                    outcome_of(&error)
                }));
            }
            let mut audit = self.folder.audit_lines().split_off(logged);
            for line in &mut audit {
                line.as_object_mut().unwrap().retain(|name, _| !VARYING.contains(&name.as_str()));
            }
            let reasons = Vec::from_iter(outcomes.iter().filter_map(|outcome| outcome.get("reason")));
            let seen = json!({"outcome": outcomes[0], "reasons": reasons, "received": received.take(), "audit": audit});
            let (name, expect) = (&self.name, &call["expect"]);
            assert_eq!(&asked.take(), expect.get("asked").unwrap_or(&json!([])), "{name}");
            assert!(diagnostics.contains(expect["diagnostic"].as_str().unwrap_or("")), "{name}: {diagnostics}");
            check(name, expect, &seen, &["asked", "diagnostic"]);
        })
    }

    fn guard(self: &Arc<Self>, call: &Value, asked: Log) -> Guard {
        let mut guard = self.runtime.guard();
        let given = call.get("session").cloned().unwrap_or(json!({"id": "chat"}));
        if !given.is_null() {
            let mut session = items(&given["labels"]).map(text).fold(Session::new(text(&given["id"])), Session::label);
            session = given["tenant"].as_str().into_iter().fold(session, Session::tenant);
            session = members(&given["attributes"])
                .fold(session, |session, (name, value)| session.attribute(name, text(value)));
            guard = guard.session(session);
        }
        guard = call["tool_call_id"].as_str().into_iter().fold(guard, Guard::tool_call_id);
        let (host, call) = (self.clone(), call.clone());
        guard.resolver(move |escalation| {
            asked.push(escalation.point);
            let (meanwhile, answer) =
                (call.get("meanwhile").map(|other| host.clone().play(other.clone())), call["approver"].clone());
            async move {
                if let Some(other) = meanwhile {
                    other.await;
                }
                Ok(resolution(&answer, &escalation.action_identity))
            }
        })
    }

    async fn call(self: Arc<Self>, guard: Guard, call: Value, received: Log) -> Result<Value, Error> {
        let value = call["value"].clone();
        let act = async |argument: Value| -> Result<Value, BoxError> {
            received.push(argument);
            if call["action"] == "fail" { Err("the action fails".into()) } else { Ok(call["returns"].clone()) }
        };
        let returned = match text(&call["call"]) {
            "tool" => guard.tool(text(&call["tool"]), value, act).await,
            "model" => guard.model(value, act).await,
            "resume" => {
                let (record, identity) = self.record.lock().unwrap().clone();
                guard.resume(&record, resolution(&call["resolution"], &identity), act).await
            }
            "add" => {
                let mut note = items(&value["labels"]).map(text).fold(Note::default(), Note::label);
                note = value["user_text"].as_str().into_iter().fold(note, Note::user_text);
                note = members(&value["counters"])
                    .fold(note, |note, (name, amount)| note.counter(name, amount.as_f64().unwrap()));
                return guard.add_to_session(note).await.map(|()| json!({"passes": true}));
            }
            other => panic!("unknown call {other}"),
        };
        Ok(json!({"returns": returned?}))
    }
}
