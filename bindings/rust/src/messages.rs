//! The arguments and answers of the `flow` operation, as docs/reference/host-operations.md gives them.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::edits::Edit;
use crate::evaluation::Refusal;
use crate::{Evaluation, Json, LoadError, Point, Resolution};

/// What the host tells the machine.
#[derive(Serialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub(crate) enum Event {
    Value(Content),
    Edited(Content),
    Chunks(Content),
    Stream(Content),
    Note(Content),
    Resolution { resolution: Resolution, changed: bool },
    Resume { record: Json, resolution: Resolution },
    Failed,
}

#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Content {
    Value(Json),
    Stream { sse_base64: String },
    Note(Json),
    Failure(Refusal),
}

impl Event {
    pub(crate) fn content(&mut self) -> Option<&mut Content> {
        match self {
            Self::Value(content) | Self::Edited(content) | Self::Chunks(content) | Self::Stream(content) => {
                Some(content)
            }
            _ => None,
        }
    }
}

/// The library takes a null member for an absent one.
#[derive(Serialize)]
pub(crate) struct Request<'a> {
    #[serde(flatten)]
    pub event: &'a Event,
    pub flow: Option<&'a Value>,
    pub tool: Option<&'a Value>,
    pub snapshot: Option<&'a Json>,
    pub state: Option<&'a Json>,
    pub labels: Option<Vec<String>>,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Action {
    Proceed,
    Release,
    Edit,
    Ask,
    Suspend,
    #[serde(other)]
    Block,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Work {
    BuildRequest,
    Act,
    SelectOutput,
}

/// What the machine tells the host to do.
#[derive(Deserialize)]
pub(crate) struct Answer {
    pub action: Action,
    pub intervention_point: Point,
    pub next_point: Option<Point>,
    pub next_work: Option<Work>,
    pub result: Option<Json>,
    pub state: Option<Json>,
    pub resolver: Option<String>,
    pub timeout_ms: Option<u64>,
    pub record: Option<Json>,
    pub reading: Option<Reading>,
    pub stream: Option<Released>,
    #[serde(default)]
    pub value: Json,
    #[serde(default)]
    pub edits: Vec<Edit>,
    #[serde(default)]
    pub labels: Vec<String>,
    #[serde(default)]
    pub skipped: bool,
    #[serde(default)]
    pub wants_failure: bool,
}

impl Answer {
    pub(crate) fn read(text: &str) -> Result<Self, Refusal> {
        serde_json::from_str(text).map_err(|_| {
            // In place of an error, an evaluation that was dropped while it waited gives a result that denies.
            let denial = || {
                let Evaluation { verdict, diagnostics, .. } = serde_json::from_str(text).ok()?;
                Some(LoadError { reason: verdict.reason?, diagnostics })
            };
            let error = LoadError::read(text).or_else(denial);
            error.map_or_else(Refusal::unknown_answer, |error| Refusal::new(&error.reason, error.detail()))
        })
    }
}

/// How to read a model's stream.
#[derive(Clone, Copy, Default, Deserialize)]
#[serde(default)]
pub(crate) struct Reading {
    pub pass_through: bool,
    pub observe: bool,
    pub incremental: bool,
    pub step_bytes: usize,
    pub max_step_bytes: usize,
    pub max_bytes: Option<usize>,
}

#[derive(Deserialize)]
pub(crate) struct Released {
    pub sse: String,
}

/// A result's policy input, or the frame from which the library rebuilds it.
#[derive(Deserialize)]
pub(crate) struct Judged {
    pub policy_input: Option<Json>,
    pub policy_input_frame: Option<Json>,
}
