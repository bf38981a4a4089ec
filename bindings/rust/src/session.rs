//! What the flows of one conversation share.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use serde::Serialize;

/// Names a conversation whose counters, labels and calls the runtime remembers.
#[derive(Clone, Debug, Serialize)]
#[must_use]
pub struct Session {
    id: String,
    tenant: Option<String>,
    labels: Vec<String>,
    attributes: BTreeMap<String, String>,
}

impl Session {
    /// Take the id from your own records, never from the model.
    pub fn new(id: impl Into<String>) -> Self {
        Self { id: id.into(), tenant: None, labels: Vec::new(), attributes: BTreeMap::new() }
    }

    /// Makes the caller a part of the session's key, so that none can name another's session.
    pub fn tenant(self, tenant: impl Into<String>) -> Self {
        Self { tenant: Some(tenant.into()), ..self }
    }

    /// Adds a label that the conversation starts with.
    pub fn label(mut self, label: impl Into<String>) -> Self {
        self.labels.push(label.into());
        self
    }

    /// Adds a text to each line of the audit log.
    pub fn attribute(mut self, name: impl Into<String>, text: impl Into<String>) -> Self {
        self.attributes.insert(name.into(), text.into());
        self
    }
}

/// Facts for [`Guard::add_to_session`](crate::Guard::add_to_session).
#[derive(Clone, Default, Serialize)]
#[must_use]
pub struct Note {
    user_text: Option<String>,
    counters: BTreeMap<String, f64>,
    labels: Vec<String>,
}

impl Note {
    /// Sets what a person wrote, for provenance.
    pub fn user_text(self, text: impl Into<String>) -> Self {
        Self { user_text: Some(text.into()), ..self }
    }

    /// Sets the amount to add to a counter of your own.
    pub fn counter(mut self, name: impl Into<String>, amount: f64) -> Self {
        self.counters.insert(name.into(), amount);
        self
    }

    /// Adds a label.
    pub fn label(mut self, label: impl Into<String>) -> Self {
        self.labels.push(label.into());
        self
    }
}

/// Carries the labels of actions that went ahead into later snapshots, without a session. Clones share them.
#[derive(Clone, Debug, Default)]
pub struct LabelTracker(Arc<Mutex<BTreeSet<String>>>);

impl LabelTracker {
    /// Starts with these labels.
    pub fn new(labels: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self(Arc::new(Mutex::new(labels.into_iter().map(Into::into).collect())))
    }

    /// Returns the labels so far, sorted.
    pub fn labels(&self) -> Vec<String> {
        self.lock().iter().cloned().collect()
    }

    pub(crate) fn lock(&self) -> MutexGuard<'_, BTreeSet<String>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
