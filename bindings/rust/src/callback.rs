//! Runs the host's annotators, policies and resolvers, so that neither a panic nor a hang gets past.

use std::future::poll_fn;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::Poll;
use std::time::Instant;

use futures_timer::Delay;
use serde::Deserialize;
use serde_json::Value;

use crate::{BoxError, Json};

/// What an annotator of yours is asked.
#[derive(Clone, Debug, Deserialize)]
#[non_exhaustive]
pub struct AnnotatorRequest {
    /// The annotator's name in the manifest.
    pub name: String,
    /// Its declaration, with the binding's keys over it.
    pub config: Value,
    /// The policy input, with only the annotations that this annotator needs.
    pub input: Json,
}

/// What a policy dispatcher of yours is asked.
#[derive(Clone, Debug, Deserialize)]
#[non_exhaustive]
pub struct PolicyRequest {
    /// The policy's `type` in the manifest.
    #[serde(rename = "type")]
    pub kind: String,
    /// The policy's `adapter`.
    pub adapter: Option<String>,
    /// The policy's own settings, or null.
    #[serde(default)]
    pub adapter_config: Value,
    /// The binding's `query`.
    pub query: Option<String>,
    /// The policy input, as canonical JSON.
    pub input: Json,
}

pub(crate) type BoxFuture<T> = Pin<Box<dyn Future<Output = T> + Send>>;

pub(crate) enum Failure {
    /// The text is the crate's own, because an error's or a panic's can quote the snapshot.
    Failed(&'static str),
    TimedOut,
}

pub(crate) struct Callback<Q, A>(Arc<dyn Fn(Q) -> BoxFuture<Result<A, BoxError>> + Send + Sync>);

impl<Q, A> Clone for Callback<Q, A> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

impl<Q, A> Callback<Q, A> {
    pub(crate) fn new<F>(callback: impl Fn(Q) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<A, BoxError>> + Send + 'static,
    {
        Self(Arc::new(move |request| Box::pin(callback(request))))
    }

    /// Runs the callback in the caller's task, and drops it at the deadline.
    pub(crate) async fn call(&self, request: Q, deadline: Option<Instant>) -> Result<A, Failure> {
        let mut running = pin!(async { (self.0)(request).await });
        let mut timer = None;
        poll_fn(|context| {
            let poll = AssertUnwindSafe(|| match (running.as_mut().poll(context), deadline) {
                (Poll::Ready(answer), _) => Poll::Ready(answer.map_err(|_| Failure::Failed("it returned an error"))),
                (Poll::Pending, None) => Poll::Pending,
                (Poll::Pending, Some(deadline)) => {
                    let timer = timer.get_or_insert_with(|| Delay::new(deadline.duration_since(Instant::now())));
                    Pin::new(timer).poll(context).map(|()| Err(Failure::TimedOut))
                }
            });
            catch_unwind(poll).unwrap_or(Poll::Ready(Err(Failure::Failed("it panicked"))))
        })
        .await
    }
}
