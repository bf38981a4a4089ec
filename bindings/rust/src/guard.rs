//! The host's settings, and a method for each kind of flow.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::fmt;
use std::future::{Ready, ready};
use std::sync::Arc;

use futures_core::Stream;
use serde::Serialize;
use serde_json::{Value, json};

use crate::approval::Resolver;
use crate::evaluation::Refusal;
use crate::flow::Flow;
use crate::messages::{Content, Event, Work};
use crate::{BoxError, Error, Escalation, Evaluation, Json, LabelTracker, Mode, Note, Payload, Point};
use crate::{ReleasedStream, Resolution, Runtime, Session, StreamOptions};

type Observer = Arc<dyn Fn(Point, &Evaluation) + Send + Sync>;

/// Runs actions between their points, and obeys each verdict. It is cheap to make one for each request.
///
/// The policy sees each value as its JSON. After a transform, the next step gets a new value of the same
/// type, or the flow blocks if that type cannot hold it. Dropping a flow's future cancels the flow.
#[derive(Clone)]
#[must_use]
pub struct Guard {
    pub(crate) runtime: Runtime,
    pub(crate) mode: Mode,
    pub(crate) snapshot: Option<Arc<Result<Json, Refusal>>>,
    pub(crate) labels: Option<LabelTracker>,
    pub(crate) resolver: Option<Resolver>,
    pub(crate) named_resolvers: BTreeMap<String, Resolver>,
    pub(crate) observers: Vec<Observer>,
    session: Option<Session>,
    tool_call_id: Option<String>,
    skip_unbound: bool,
    allow_on_approval_timeout: bool,
}

/// Settings.
impl Guard {
    pub(crate) fn new(runtime: Runtime) -> Self {
        Self {
            runtime,
            mode: Mode::Enforce,
            snapshot: None,
            labels: None,
            resolver: None,
            named_resolvers: BTreeMap::new(),
            observers: Vec::new(),
            session: None,
            tool_call_id: None,
            skip_unbound: false,
            allow_on_approval_timeout: false,
        }
    }

    /// With [`Mode::EvaluateOnly`], a verdict blocks nothing, changes nothing and asks nobody.
    pub fn mode(self, mode: Mode) -> Self {
        Self { mode, ..self }
    }

    /// Puts the members of this object, as they are now, into each snapshot. Earlier ones stay, unless it has their names.
    pub fn snapshot(self, members: &(impl Serialize + ?Sized)) -> Self {
        let members = match self.snapshot.as_deref() {
            Some(earlier) => earlier.clone().and_then(|earlier| earlier.merged(&Json::of(members)?)),
            None => Json::of(members),
        };
        Self { snapshot: Some(Arc::new(members)), ..self }
    }

    /// Makes the flows remember one conversation.
    pub fn session(self, session: Session) -> Self {
        Self { session: Some(session), ..self }
    }

    /// Carries labels from one flow to the next.
    pub fn labels(self, tracker: LabelTracker) -> Self {
        Self { labels: Some(tracker), ..self }
    }

    /// Sets the id that [`tool`](Self::tool) shows the policy.
    pub fn tool_call_id(self, id: impl Into<String>) -> Self {
        Self { tool_call_id: Some(id.into()), ..self }
    }

    /// Passes over the points that the manifest does not bind, which otherwise block.
    pub fn skip_unbound_points(self) -> Self {
        Self { skip_unbound: true, ..self }
    }

    /// Lets the manifest's `on_timeout: allow` take effect. Otherwise it denies.
    pub fn allow_on_approval_timeout(self) -> Self {
        Self { allow_on_approval_timeout: true, ..self }
    }

    /// Asks this function about each escalation. An error or a panic blocks the action.
    pub fn resolver<F>(self, resolver: impl Fn(Escalation) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<Resolution, BoxError>> + Send + 'static,
    {
        Self { resolver: Some(Resolver::new(resolver)), ..self }
    }

    /// Registers a resolver for the manifest's `approval.default_resolver` to name.
    pub fn named_resolver<F>(mut self, name: &str, resolver: impl Fn(Escalation) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<Resolution, BoxError>> + Send + 'static,
    {
        self.named_resolvers.insert(name.to_owned(), Resolver::new(resolver));
        self
    }

    /// Shows this function each verdict, such as a warning, after any earlier observer. A panic blocks the flow.
    pub fn observer(mut self, observer: impl Fn(Point, &Evaluation) + Send + Sync + 'static) -> Self {
        self.observers.push(Arc::new(observer));
        self
    }

    fn options(&self, kind: impl Serialize) -> Value {
        json!({
            "kind": kind,
            "mode": self.mode,
            "session": self.session,
            "skip_unbound": self.skip_unbound,
            "has_resolver": self.resolver.is_some(),
            "resolvers": Vec::from_iter(self.named_resolvers.keys()),
            "allow_on_approval_timeout": self.allow_on_approval_timeout,
        })
    }

    fn start(&self, kind: impl Serialize, first: Point) -> Flow {
        Flow::new(self.clone(), first, self.options(kind), Value::Null)
    }
}

/// Flows.
impl Guard {
    /// Runs a tool between `pre_tool_call` and `post_tool_call`.
    pub async fn tool<A: Payload, R: Payload, E: Into<BoxError>, F: Future<Output = Result<R, E>>>(
        &self,
        name: &str,
        arguments: A,
        tool: impl FnOnce(A) -> F,
    ) -> Result<R, Error> {
        let call = match &self.tool_call_id {
            Some(id) => json!({"name": name, "id": id}),
            None => json!({"name": name}),
        };
        around(Flow::new(self.clone(), Point::PreToolCall, self.options("tool"), call), arguments, tool).await
    }

    /// Calls a model between `pre_model_call` and `post_model_call`. A request with `stream: true` is blocked.
    pub async fn model<Q: Payload, R: Payload, E: Into<BoxError>, F: Future<Output = Result<R, E>>>(
        &self,
        request: Q,
        model: impl FnOnce(Q) -> F,
    ) -> Result<R, Error> {
        around(self.start("model", Point::PreModelCall), request, model).await
    }

    /// Runs an agent between `input` and `output`.
    pub async fn run<I: Payload, O: Payload, E: Into<BoxError>, F: Future<Output = Result<O, E>>>(
        &self,
        input: I,
        agent: impl FnOnce(I) -> F,
    ) -> Result<O, Error> {
        around(self.start("run", Point::Input), input, agent).await
    }

    /// Runs a body between `agent_startup` and `agent_shutdown`, which judges the summary that it returns.
    pub async fn lifecycle<A: Payload, S: Payload, E: Into<BoxError>, F: Future<Output = Result<S, E>>>(
        &self,
        agent: A,
        body: impl FnOnce(A) -> F,
    ) -> Result<S, Error> {
        around(self.start("lifecycle", Point::AgentStartup), agent, body).await
    }

    /// Calls a model inside a run. The request is built from the input that passed, and the output
    /// is selected from the response that passed.
    pub async fn turn<
        I: Payload,
        Q: Payload,
        R: Payload,
        O: Payload,
        E: Into<BoxError>,
        F: Future<Output = Result<R, E>>,
    >(
        &self,
        input: I,
        build_request: impl FnOnce(I) -> Q,
        model: impl FnOnce(Q) -> F,
        select_output: impl FnOnce(R) -> O,
    ) -> Result<O, Error> {
        let mut flow = self.start("turn", Point::Input);
        let input = flow.pass(input).await?;
        rest_of_turn(flow, Some(input), build_request, model, select_output).await
    }

    /// Enforces one point by itself, and returns the value to go on with. A tool's points need [`tool`](Self::tool).
    pub async fn point<T: Payload>(&self, point: Point, value: T) -> Result<T, Error> {
        self.start(point, point).pass(value).await
    }

    /// Judges a request, calls a model that answers with server-sent events, and returns the bytes that may leave.
    pub async fn stream<Q: Payload, S, B, E, E2, F>(
        &self,
        options: StreamOptions,
        request: Q,
        model: impl FnOnce(Q) -> F,
    ) -> Result<ReleasedStream, Error>
    where
        F: Future<Output = Result<S, E>>,
        S: Stream<Item = Result<B, E2>> + Send + 'static,
        B: AsRef<[u8]>,
        E: Into<BoxError>,
        E2: Into<BoxError>,
    {
        let mut start = self.options("model");
        start["stream"] = json!(options);
        let mut flow = Flow::new(self.clone(), Point::PreModelCall, start, Value::Null);
        let request = flow.pass(request).await?;
        let source = flow.perform(Work::Act, Some(request), model).await?;
        ReleasedStream::new(flow, source)
    }

    /// Goes on from a [`Suspended`](crate::Suspended) flow's record, and judges every remaining point. If the
    /// record is from after the action, `act` is not called. Without a session, using a record once is your job.
    pub async fn resume<A: Payload, R: Payload, E: Into<BoxError>, F: Future<Output = Result<R, E>>>(
        &self,
        record: &str,
        resolution: Resolution,
        act: impl FnOnce(A) -> F,
    ) -> Result<R, Error> {
        let mut flow = self.resumed(record, resolution, false).await?;
        let result = flow.work(Work::Act, None, act).await?;
        flow.finish(result)
    }

    /// Is [`resume`](Self::resume) for the record of a [`turn`](Self::turn), with the same functions.
    pub async fn resume_turn<
        I: Payload,
        Q: Payload,
        R: Payload,
        O: Payload,
        E: Into<BoxError>,
        F: Future<Output = Result<R, E>>,
    >(
        &self,
        record: &str,
        resolution: Resolution,
        build_request: impl FnOnce(I) -> Q,
        model: impl FnOnce(Q) -> F,
        select_output: impl FnOnce(R) -> O,
    ) -> Result<O, Error> {
        rest_of_turn(self.resumed(record, resolution, true).await?, None, build_request, model, select_output).await
    }

    /// Adds facts to the guard's session. It is blocked if the store does not take them.
    pub async fn add_to_session(&self, note: Note) -> Result<(), Error> {
        let content = Json::of(&note).map_or_else(Content::Failure, Content::Note);
        self.start(Point::Input, Point::Input).tell(Event::Note(content)).await
    }

    async fn resumed(&self, record: &str, resolution: Resolution, as_turn: bool) -> Result<Flow, Error> {
        let mut flow = self.clone().mode(Mode::Enforce).start(Value::Null, Point::Input);
        flow.resume(record, resolution, as_turn).await?;
        Ok(flow)
    }
}

impl fmt::Debug for Guard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Guard").field("mode", &self.mode).finish_non_exhaustive()
    }
}

async fn around<A: Payload, R: Payload, E: Into<BoxError>, F: Future<Output = Result<R, E>>>(
    mut flow: Flow,
    first: A,
    act: impl FnOnce(A) -> F,
) -> Result<R, Error> {
    let first = flow.pass(first).await?;
    let result = flow.work(Work::Act, Some(first), act).await?;
    flow.finish(result)
}

async fn rest_of_turn<
    I: Payload,
    Q: Payload,
    R: Payload,
    O: Payload,
    E: Into<BoxError>,
    F: Future<Output = Result<R, E>>,
>(
    mut flow: Flow,
    input: Option<I>,
    build_request: impl FnOnce(I) -> Q,
    model: impl FnOnce(Q) -> F,
    select_output: impl FnOnce(R) -> O,
) -> Result<O, Error> {
    let request = flow.work(Work::BuildRequest, input, |input| done(build_request(input))).await?;
    let response = flow.work(Work::Act, request, model).await?;
    let output = flow.work(Work::SelectOutput, response, |response| done(select_output(response))).await?;
    flow.finish(output)
}

fn done<T>(value: T) -> Ready<Result<T, Infallible>> {
    ready(Ok(value))
}
