//! Loading a manifest, and asking it for verdicts.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use serde::Serialize;
use serde_json::{Map, Value};

use crate::callback::Callback;
use crate::evaluation::Refusal;
use crate::ffi::{self, Handle};
use crate::generated::ABI_VERSION;
use crate::steps::{self, OnDrop};
use crate::{AnnotatorRequest, BoxError, Evaluation, Guard, Json, LoadError, Mode, Point, PolicyRequest, json};

/// A loaded manifest with its policies. Clones share it, on any thread, and the last one frees it.
#[derive(Clone)]
pub struct Runtime {
    pub(crate) handle: Arc<Handle>,
    pub(crate) annotator: Option<Callback<AnnotatorRequest, Json>>,
    pub(crate) policy: Option<Callback<PolicyRequest, Json>>,
}

impl Runtime {
    /// Loads a manifest file with the default options. It blocks on files and the network.
    pub fn from_path(path: impl AsRef<Path>) -> Result<Self, LoadError> {
        Self::builder().load_path(path)
    }

    /// Starts a runtime that has options or callbacks.
    pub fn builder() -> RuntimeBuilder {
        RuntimeBuilder { config: Map::new(), annotator: None, policy: None }
    }

    /// Returns a guard that enforces this runtime's verdicts.
    pub fn guard(&self) -> Guard {
        Guard::new(self.clone())
    }

    /// Judges one snapshot, and enforces nothing. Any failure is a deny, so there is no error to forget.
    pub async fn evaluate(&self, point: Point, snapshot: &(impl Serialize + ?Sized), mode: Mode) -> Evaluation {
        #[derive(Serialize)]
        struct Request {
            intervention_point: Point,
            mode: Mode,
            snapshot: Json,
        }
        let evaluation = async {
            let request = json::message(&Request { intervention_point: point, mode, snapshot: Json::of(snapshot)? });
            let (answer, _) = steps::run(self, c"evaluate", &request, OnDrop::Cancel).await?;
            serde_json::from_str(&answer).map_err(|_| Refusal::unknown_answer())
        };
        evaluation.await.unwrap_or_else(Refusal::into_denial)
    }

    /// Reads the manifest and its policies again, for every clone, and keeps the old ones if that fails.
    /// It blocks on files and the network.
    pub fn reload(&self) -> Result<(), LoadError> {
        let answer = self.handle.call(c"reload", "{}");
        match serde_json::from_str::<Value>(&answer) {
            Ok(description) if description["policy_digest"].is_string() => Ok(()),
            _ => Err(load_error(&answer)),
        }
    }
}

impl fmt::Debug for Runtime {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Runtime").finish_non_exhaustive()
    }
}

/// The options and callbacks of a [`Runtime`]. Loading blocks on files and the network.
#[derive(Clone)]
#[must_use]
pub struct RuntimeBuilder {
    config: Map<String, Value>,
    annotator: Option<Callback<AnnotatorRequest, Json>>,
    policy: Option<Callback<PolicyRequest, Json>>,
}

impl RuntimeBuilder {
    /// Sets a host option, such as `session_store`, `audit_log` or `policy_timeout_ms`. An unknown one fails the load.
    pub fn option(mut self, name: &str, value: impl Into<Value>) -> Self {
        self.config.insert(name.to_owned(), value.into());
        self
    }

    /// Answers the manifest's annotators, in place of the bundled ones. An error, a panic or a timeout denies.
    pub fn annotator<F, T>(mut self, annotator: impl Fn(AnnotatorRequest) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<T, BoxError>> + Send + 'static,
        T: Serialize,
    {
        self.annotator = Some(with_json_output(annotator));
        self.option("host_annotators", true)
    }

    /// Gives the verdicts of the policy types in the option `dispatch_types`, by default all.
    /// An error, a panic or a timeout denies.
    pub fn policy<F, T>(mut self, policy: impl Fn(PolicyRequest) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<T, BoxError>> + Send + 'static,
        T: Serialize,
    {
        self.policy = Some(with_json_output(policy));
        self.option("host_policies", true)
    }

    /// Loads a manifest file, with what it extends.
    pub fn load_path(self, path: impl AsRef<Path>) -> Result<Runtime, LoadError> {
        let path = path.as_ref().to_str().ok_or_else(|| LoadError::new("the manifest's path is not UTF-8"))?;
        self.option("manifest_path", path).load()
    }

    /// Loads a manifest from YAML or JSON text.
    pub fn load_text(self, manifest: &str) -> Result<Runtime, LoadError> {
        self.option("manifest", manifest).load()
    }

    /// Merges the texts of manifests in order, and loads the whole.
    pub fn load_chain(self, manifests: &[&str]) -> Result<Runtime, LoadError> {
        self.option("manifest_chain", manifests).load()
    }

    fn load(self) -> Result<Runtime, LoadError> {
        if ffi::abi_version() != ABI_VERSION {
            return Err(LoadError::new("the linked library has another ABI version than this crate"));
        }
        let handle = Handle::load(&json::message(&self.config)).map_err(|answer| load_error(&answer))?;
        Ok(Runtime { handle: Arc::new(handle), annotator: self.annotator, policy: self.policy })
    }
}

impl fmt::Debug for RuntimeBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RuntimeBuilder").finish_non_exhaustive()
    }
}

fn load_error(answer: &str) -> LoadError {
    LoadError::read(answer).unwrap_or_else(|| LoadError::new("the library gave no reason"))
}

fn with_json_output<Q, F, T>(callback: impl Fn(Q) -> F + Send + Sync + 'static) -> Callback<Q, Json>
where
    F: Future<Output = Result<T, BoxError>> + Send + 'static,
    T: Serialize,
{
    Callback::new(move |request| {
        let output = callback(request);
        async { Json::of(&output.await?).map_err(|_| "the output has no JSON form".into()) }
    })
}
