//! The result of one evaluation, and the denies that the crate gives in its place.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::generated::BLOCKED_MESSAGE;
use crate::{Decision, Json, reason};

/// A verdict on one snapshot.
#[derive(Clone, Debug, Deserialize)]
#[non_exhaustive]
#[must_use = "an evaluation enforces nothing by itself"]
pub struct Evaluation {
    /// The policy's answer, or the runtime's deny.
    pub verdict: Verdict,
    /// The hash of what the policy saw. It is `None` after a runtime error.
    pub input_identity: Option<String>,
    /// The same with any transform applied. An approval is bound to this one.
    pub action_identity: Option<String>,
    /// What went wrong, after a runtime error.
    #[serde(default)]
    pub diagnostics: Vec<Diagnostic>,
    transformed_policy_target: Json,
    transformed_policy_target_applied: bool,
}

impl Evaluation {
    /// Returns the policy's target after a transform, if one was applied.
    pub fn transformed_target(&self) -> Option<&Json> {
        self.transformed_policy_target_applied.then_some(&self.transformed_policy_target)
    }
}

/// A policy's answer. `Debug` shows only the decision and the reason, since the rest can quote the snapshot.
#[derive(Clone, Deserialize)]
#[non_exhaustive]
pub struct Verdict {
    /// What to do.
    pub decision: Decision,
    /// The policy's own reason, or one of [`reason`].
    pub reason: Option<String>,
    /// A text for people.
    pub message: Option<String>,
    /// The labels that the action's result carries.
    #[serde(default)]
    pub result_labels: Vec<String>,
    /// `{artefact?, verification_pointers?}`, for an auditor.
    pub evidence: Option<Json>,
    /// `[{reason?, message?}]`, from a policy under a 0.4 manifest.
    pub warnings: Option<Json>,
}

impl fmt::Debug for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Verdict")
            .field("decision", &self.decision)
            .field("reason", &self.reason)
            .finish_non_exhaustive()
    }
}

/// Tells a developer what went wrong and where. It names types and places, never a snapshot's values.
#[derive(Clone, Debug, Default, Deserialize)]
#[non_exhaustive]
pub struct Diagnostic {
    /// What went wrong.
    pub message: String,
    /// The manifest or policy that it is about.
    pub file: Option<String>,
    /// The line in that file, from 1.
    pub line: Option<u32>,
    /// The column in that line, from 1.
    pub column: Option<u32>,
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(file) = &self.file {
            let numbers: String = self.line.iter().chain(&self.column).map(|number| format!(":{number}")).collect();
            write!(f, "{file}{numbers}: ")?;
        }
        f.write_str(&self.message)
    }
}

/// A failure on this side of the ABI. It is also the `failure` of a flow's event.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct Refusal {
    reason: String,
    detail: String,
}

impl Refusal {
    pub(crate) fn new(reason: impl Into<String>, detail: impl Into<String>) -> Self {
        Self { reason: reason.into(), detail: detail.into() }
    }

    pub(crate) fn unknown_answer() -> Self {
        Self::new(reason::POLICY_INVOCATION_FAILED, "the library gave an answer that this crate cannot follow")
    }

    pub(crate) fn into_denial(self) -> Evaluation {
        Evaluation {
            verdict: Verdict {
                decision: Decision::Deny,
                reason: Some(self.reason),
                message: Some(BLOCKED_MESSAGE.to_owned()),
                result_labels: Vec::new(),
                evidence: None,
                warnings: None,
            },
            input_identity: None,
            action_identity: None,
            diagnostics: vec![Diagnostic { message: self.detail, ..Diagnostic::default() }],
            transformed_policy_target: Json::default(),
            transformed_policy_target_applied: false,
        }
    }
}
