//! Why a runtime did not load, and why a flow did not give its value.

use std::{error, fmt};

use serde::Deserialize;

use crate::{Diagnostic, Evaluation, Json, Point, Verdict, json, reason};

/// An error of your own code.
pub type BoxError = Box<dyn error::Error + Send + Sync>;

/// A manifest, a policy or an option is invalid. `Display` gives every problem with its place.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct LoadError {
    /// One of [`reason`].
    pub reason: String,
    /// The problems.
    pub diagnostics: Vec<Diagnostic>,
}

impl LoadError {
    pub(crate) fn new(message: impl Into<String>) -> Self {
        let diagnostic = Diagnostic { message: message.into(), ..Diagnostic::default() };
        Self { reason: reason::MANIFEST_INVALID.to_owned(), diagnostics: vec![diagnostic] }
    }

    /// Reads the answer of an operation that failed.
    pub(crate) fn read(answer: &str) -> Option<Self> {
        #[derive(Deserialize)]
        #[serde(rename_all = "lowercase")]
        enum Answer {
            Error { reason: String, diagnostics: Vec<Diagnostic> },
        }
        let Answer::Error { reason, diagnostics } = serde_json::from_str(answer).ok()?;
        Some(Self { reason, diagnostics })
    }

    pub(crate) fn detail(&self) -> String {
        self.diagnostics.iter().map(Diagnostic::to_string).collect::<Vec<_>>().join("\n")
    }
}

impl fmt::Display for LoadError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.reason, self.detail())
    }
}

impl error::Error for LoadError {}

/// A flow ended without a value. Neither `Display` nor `Debug` shows a snapshot.
#[derive(Debug)]
#[non_exhaustive]
pub enum Error {
    /// A point denied, or its escalation was not approved.
    Blocked(Box<Blocked>),
    /// An approval is pending.
    Suspended(Box<Suspended>),
    /// Your action or your stream failed, with this error, which no policy has judged.
    Action(BoxError),
}

/// Where and why a flow was blocked.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Blocked {
    /// The point that did not permit.
    pub point: Point,
    /// Its verdict, and any diagnostics.
    pub evaluation: Evaluation,
}

/// A flow that waits for an approval.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Suspended {
    /// The point that escalated.
    pub point: Point,
    /// The policy's reason and message.
    pub verdict: Verdict,
    /// The identity to approve. Keep it with the approval, apart from the record.
    pub action_identity: String,
    /// The text to store for [`Guard::resume`](crate::Guard::resume). It holds the whole snapshot.
    pub record: Json,
}

impl Error {
    pub(crate) fn blocked(point: Point, evaluation: Evaluation) -> Self {
        Self::Blocked(Box::new(Blocked { point, evaluation }))
    }

    /// A block or a suspension inside an action, as of a tool in a run, stays what it is.
    pub(crate) fn of_action(error: BoxError) -> Self {
        error.downcast().map_or_else(Self::Action, |nested| *nested)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (event, point, pending, verdict, diagnostics) = match self {
            Self::Blocked(stop) => ("blocked", stop.point, "", &stop.evaluation.verdict, &*stop.evaluation.diagnostics),
            Self::Suspended(stop) => ("suspended", stop.point, " pending approval", &stop.verdict, &[][..]),
            Self::Action(_) => return f.write_str("The guarded action failed."),
        };
        write!(f, "Agent Control Specification {event} {}{pending}", json::message(&point).trim_matches('"'))?;
        if let Some(reason) = &verdict.reason {
            write!(f, " ({reason})")?;
        }
        f.write_str(".")?;
        diagnostics.iter().try_for_each(|diagnostic| write!(f, "\n{diagnostic}"))
    }
}

impl error::Error for Error {
    fn source(&self) -> Option<&(dyn error::Error + 'static)> {
        if let Self::Action(cause) = self { Some(&**cause) } else { None }
    }
}
