//! What an approver is asked, and what they answer.

use std::time::{Duration, Instant};

use serde::Serialize;

use crate::callback::{Callback, Failure};
use crate::{Json, Point, Verdict};

/// An action that a policy wants approved.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Escalation {
    /// The point that escalated.
    pub point: Point,
    /// The policy's reason and message.
    pub verdict: Verdict,
    /// Everything that the policy saw. Show the approver this.
    pub policy_input: Json,
    /// Its hash, which a [`Resolution`] must repeat.
    pub action_identity: String,
}

/// An approver's answer.
#[derive(Clone, Debug, Serialize)]
#[must_use]
pub struct Resolution {
    outcome: Outcome,
    action_identity: Option<String>,
    approver: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Outcome {
    Allow,
    Deny,
    Suspend,
    Failed,
    TimedOut,
}

impl Resolution {
    /// Lets the action with this identity go ahead.
    pub fn allow(action_identity: impl Into<String>) -> Self {
        Self { action_identity: Some(action_identity.into()), ..Self::of(Outcome::Allow) }
    }

    /// Blocks the action.
    pub fn deny() -> Self {
        Self::of(Outcome::Deny)
    }

    /// Ends the flow with a record, so that the action with this identity can be decided later.
    pub fn suspend(action_identity: impl Into<String>) -> Self {
        Self { action_identity: Some(action_identity.into()), ..Self::of(Outcome::Suspend) }
    }

    /// Names who answered, for the audit log.
    pub fn approver(self, name: impl Into<String>) -> Self {
        Self { approver: Some(name.into()), ..self }
    }

    fn of(outcome: Outcome) -> Self {
        Self { outcome, action_identity: None, approver: None }
    }
}

pub(crate) type Resolver = Callback<Escalation, Resolution>;

pub(crate) async fn ask(resolver: &Resolver, escalation: Escalation, timeout_ms: Option<u64>) -> Resolution {
    let deadline = timeout_ms.map(|timeout_ms| Instant::now() + Duration::from_millis(timeout_ms));
    let is_late = || deadline.is_some_and(|deadline| Instant::now() > deadline);
    match resolver.call(escalation, deadline).await {
        // A refusal stands even when it comes late, since a timeout can allow.
        Ok(resolution) if resolution.outcome == Outcome::Deny || !is_late() => resolution,
        Ok(_) | Err(Failure::TimedOut) => Resolution::of(Outcome::TimedOut),
        Err(Failure::Failed(_)) => Resolution::of(Outcome::Failed),
    }
}
