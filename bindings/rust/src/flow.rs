//! One action's way through the enforcement machine, which has every rule. This file only
//! converts values, edits, waits and returns errors, as the machine's answers say.

use std::any::type_name;
use std::future::poll_fn;
use std::mem;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::task::Poll;

use serde::Deserialize;
use serde_json::Value;

use crate::edits::{self, Edit};
use crate::evaluation::Refusal;
use crate::ffi::NO_RUNTIME;
use crate::messages::{Action, Answer, Content, Event, Judged, Reading, Request, Work};
use crate::steps::{self, OnDrop};
use crate::{BoxError, Error, Escalation, Evaluation, Guard, Json, Mode, Payload, Point, Resolution, Suspended};
use crate::{approval, json, reason};

pub(crate) struct Flow {
    guard: Guard,
    /// The `flow` and `tool` of the first request.
    start: Option<(Value, Value)>,
    state: Option<Json>,
    point: Point,
    next_point: Option<Point>,
    next_work: Option<Work>,
    /// Set while a session or an audit log waits to hear how the work ended.
    wants_failure: bool,
    /// What a record approved.
    approved: Json,
    pub(crate) reading: Option<Reading>,
    /// The stream of the latest answer, whatever its action.
    pub(crate) released: Option<String>,
}

/// A host's value at a point.
trait Subject: Send {
    fn write(&self) -> Result<Json, Refusal>;
    fn edit(&mut self, judged: &Json, edits: &[Edit]) -> Result<Json, Refusal>;
}

impl<T: Payload> Subject for T {
    fn write(&self) -> Result<Json, Refusal> {
        Json::of(self)
    }

    fn edit(&mut self, judged: &Json, edits: &[Edit]) -> Result<Json, Refusal> {
        let (edited, written) =
            edits::apply(judged, edits).as_ref().and_then(edits::read_exactly).ok_or_else(|| {
                Refusal::new(
                    reason::TRANSFORM_INVALID,
                    format!("a {} cannot hold the transformed value", type_name::<T>()),
                )
            })?;
        *self = edited;
        Ok(written)
    }
}

impl Flow {
    /// `point` only names the place of a failure that comes before the machine's first answer.
    pub(crate) fn new(guard: Guard, point: Point, flow: Value, tool: Value) -> Self {
        let start = Some((flow, tool));
        let approved = Json::default();
        Self {
            guard,
            start,
            point,
            approved,
            state: None,
            next_point: None,
            next_work: None,
            wants_failure: false,
            reading: None,
            released: None,
        }
    }

    /// Brings a value to the next point, and returns the one that may go on.
    pub(crate) async fn pass<T: Payload>(&mut self, mut value: T) -> Result<T, Error> {
        let content = value.write().map_or_else(Content::Failure, Content::Value);
        self.drive(Event::Value(content), Some(&mut value)).await?;
        Ok(value)
    }

    /// Sends an event that has no value of the host's.
    pub(crate) async fn tell(&mut self, event: Event) -> Result<(), Error> {
        self.drive(event, None).await
    }

    pub(crate) async fn resume(&mut self, record: &str, resolution: Resolution, as_turn: bool) -> Result<(), Error> {
        #[derive(Deserialize)]
        struct Record {
            intervention_point: Point,
            flow: Option<String>,
        }
        let (Ok(record), Ok(Record { intervention_point, flow })) =
            (serde_json::from_str(record), serde_json::from_str(record))
        else {
            return Err(self.refuse(Refusal::new(reason::REQUEST_INVALID, "the text is not a suspension record")));
        };
        self.point = intervention_point;
        if flow.is_some_and(|kind| (kind == "turn") != as_turn) {
            let detail = "use resume_turn for the record of a turn, and resume for any other";
            return Err(self.refuse(Refusal::new(reason::REQUEST_INVALID, detail)));
        }
        self.tell(Event::Resume { record, resolution }).await
    }

    /// Does a piece of work if the machine names it next, and passes its result. `held` is the value that
    /// passed last. It is `None` in a resumed flow, until the work that follows the record's point.
    pub(crate) async fn work<A: Payload, R: Payload, E: Into<BoxError>, F: Future<Output = Result<R, E>>>(
        &mut self,
        work: Work,
        held: Option<A>,
        act: impl FnOnce(A) -> F,
    ) -> Result<Option<R>, Error> {
        if held.is_none() && self.next_work != Some(work) {
            return Ok(None);
        }
        let result = self.perform(work, held, act).await?;
        self.pass(result).await.map(Some)
    }

    pub(crate) async fn perform<A: Payload, R, E: Into<BoxError>, F: Future<Output = Result<R, E>>>(
        &mut self,
        work: Work,
        held: Option<A>,
        act: impl FnOnce(A) -> F,
    ) -> Result<R, Error> {
        let argument = self.value_before(Some(work), held)?;
        let error = match act(argument).await {
            Ok(result) => return Ok(result),
            Err(error) => Error::of_action(error.into()),
        };
        Err(self.failed(error).await)
    }

    /// Returns the last value, if no point is left to judge.
    pub(crate) fn finish<T: Payload>(&self, held: Option<T>) -> Result<T, Error> {
        self.value_before(None, held)
    }

    fn value_before<T: Payload>(&self, work: Option<Work>, held: Option<T>) -> Result<T, Error> {
        if self.next_work != work {
            return Err(self.cannot_follow());
        }
        held.or_else(|| Some(edits::read_exactly(&self.approved)?.0)).ok_or_else(|| {
            let detail = format!("a {} cannot be read from the approved JSON without changing it", type_name::<T>());
            self.refuse(Refusal::new(reason::APPROVAL_ACTION_MISMATCH, detail))
        })
    }

    /// Tells the session and the audit log of the work's error, and returns that.
    pub(crate) async fn failed(&mut self, error: Error) -> Error {
        if self.wants_failure {
            // The machine answers with a block, and the caller gets the work's own error.
            let _ = self.send(&mut Event::Failed).await;
        }
        error
    }

    /// Ends the flow with an event whose answer nobody awaits.
    pub(crate) fn abandon(&mut self, event: &Event) {
        if self.state.is_some() {
            let request = self.request(event, None);
            steps::finish_unattended(&self.guard.runtime, self.guard.runtime.handle.call(c"flow", &request));
        }
        self.forget();
    }

    /// Ends the flow without a word to the machine.
    pub(crate) fn forget(&mut self) {
        (self.state, self.wants_failure) = (None, false);
    }

    pub(crate) fn cannot_follow(&self) -> Error {
        self.refuse(Refusal::unknown_answer())
    }

    fn refuse(&self, refusal: Refusal) -> Error {
        Error::blocked(self.point, refusal.into_denial())
    }

    /// The one loop over the machine's answers. It returns `Ok` if the value may go on.
    async fn drive(&mut self, mut event: Event, mut subject: Option<&mut dyn Subject>) -> Result<(), Error> {
        let (mut evaluation, mut judged, mut waited) = (None, None, false);
        let going_on = if matches!(event, Event::Chunks(_)) { Action::Release } else { Action::Proceed };
        self.released = None;
        loop {
            let (mut answer, request, paused) = self.send(&mut event).await.map_err(|refusal| self.refuse(refusal))?;
            if let Some(Content::Value(sent)) = event.content() {
                judged = Some(mem::take(sent));
            }
            (self.point, self.state, waited) = (answer.intervention_point, answer.state.take(), waited || paused);
            self.wants_failure = self.state.is_some() && (self.wants_failure || answer.wants_failure);
            if let Some(result) = &answer.result {
                evaluation = Some(self.observe(result).map_err(|refusal| self.refuse(refusal))?);
            }
            self.released = answer.stream.take().map(|released| released.sse);
            if answer.action == Action::Proceed && answer.next_work.is_some() {
                // A decision can end within one poll. This lets a caller that gave up meanwhile drop the flow.
                yield_once().await;
                waited = true;
            }
            let must_be_unchanged = waited && self.guard.mode == Mode::Enforce && !answer.skipped;
            event = match answer.action {
                Action::Edit => {
                    let (subject, judged) =
                        subject.as_mut().zip(judged.as_ref()).ok_or_else(|| self.cannot_follow())?;
                    Event::Edited(subject.edit(judged, &answer.edits).map_or_else(Content::Failure, Content::Value))
                }
                Action::Ask => {
                    let resolution = self.ask(&answer, &request).await.ok_or_else(|| self.cannot_follow())?;
                    Event::Resolution { resolution, changed: has_changed(&subject, &judged) }
                }
                Action::Proceed if must_be_unchanged && has_changed(&subject, &judged) => {
                    let detail = "the value changed while it was being judged";
                    return Err(self.refuse(Refusal::new(reason::APPROVAL_ACTION_MISMATCH, detail)));
                }
                action if action == going_on => {
                    self.proceed(answer);
                    return Ok(());
                }
                _ => return Err(self.stop(answer, evaluation)),
            };
        }
    }

    fn proceed(&mut self, answer: Answer) {
        if let Some(tracker) = &self.guard.labels {
            tracker.lock().extend(answer.labels);
        }
        if answer.action == Action::Proceed {
            (self.next_point, self.next_work) = (answer.next_point, answer.next_work);
        }
        (self.approved, self.reading) = (answer.value, answer.reading);
    }

    fn stop(&self, answer: Answer, evaluation: Option<Evaluation>) -> Error {
        match (answer.action, evaluation, answer.record) {
            (
                Action::Suspend,
                Some(Evaluation { verdict, action_identity: Some(action_identity), .. }),
                Some(record),
            ) => Error::Suspended(Box::new(Suspended { point: self.point, verdict, action_identity, record })),
            (Action::Block, Some(evaluation), _) => Error::blocked(self.point, evaluation),
            _ => self.cannot_follow(),
        }
    }

    fn observe(&self, result: &Json) -> Result<Evaluation, Refusal> {
        let evaluation = result.parse().map_err(|_| Refusal::unknown_answer())?;
        for observer in &self.guard.observers {
            catch_unwind(AssertUnwindSafe(|| observer(self.point, &evaluation)))
                .map_err(|_| Refusal::new(reason::POLICY_INVOCATION_FAILED, "the observer panicked"))?;
        }
        Ok(evaluation)
    }

    async fn ask(&self, answer: &Answer, request: &str) -> Option<Resolution> {
        let resolver = match &answer.resolver {
            Some(name) => self.guard.named_resolvers.get(name)?,
            None => self.guard.resolver.as_ref()?,
        };
        let result = answer.result.as_ref()?;
        let Evaluation { verdict, action_identity, .. } = result.parse().ok()?;
        let (action_identity, policy_input) = (action_identity?, policy_input(result, request)?);
        let escalation = Escalation { point: self.point, verdict, action_identity, policy_input };
        Some(approval::ask(resolver, escalation, answer.timeout_ms).await)
    }

    /// Returns the machine's answer, the request that it answers, and whether it had to wait.
    async fn send(&mut self, event: &mut Event) -> Result<(Answer, String, bool), Refusal> {
        // Any event but a stretch of a stream says how the work ended.
        let ends_work = !matches!(event, Event::Chunks(_)) && mem::take(&mut self.wants_failure);
        let on_drop = if ends_work { OnDrop::Finish } else { OnDrop::Cancel };
        let takes_snapshot = self.start.is_some() || self.next_point.take() == Some(Point::AgentShutdown);
        let mut snapshot = self.guard.snapshot.as_deref().filter(|_| takes_snapshot);
        if let (Some(Err(refusal)), Some(content)) = (snapshot, event.content()) {
            *content = Content::Failure(refusal.clone());
        }
        let mut is_retry = false;
        loop {
            let request = self.request(event, snapshot.and_then(|snapshot| snapshot.as_ref().ok()));
            let (text, waited) = steps::run(&self.guard.runtime, c"flow", &request, on_drop).await?;
            match (Answer::read(&text), event.content()) {
                // The machine decides what follows from a value that the library could not take.
                (Err(refusal), Some(content)) if !is_retry => {
                    (*content, snapshot, is_retry) = (Content::Failure(refusal), None, true)
                }
                (answer, _) => {
                    self.start = None;
                    return Ok((answer?, request, waited));
                }
            }
        }
    }

    fn request(&self, event: &Event, snapshot: Option<&Json>) -> String {
        let (flow, tool) = self.start.as_ref().map(|(flow, tool)| (flow, tool)).unzip();
        let labels = self.guard.labels.as_ref().map(|tracker| tracker.labels());
        json::message(&Request { event, flow, tool, snapshot, labels, state: self.state.as_ref() })
    }
}

/// A flow that is dropped, or whose work panics, has failed.
impl Drop for Flow {
    fn drop(&mut self) {
        if self.wants_failure {
            self.abandon(&Event::Failed);
        }
    }
}

/// The flow owns the value, but other code can still change a part that is shared, such as an `Arc<Mutex<_>>`.
fn has_changed(subject: &Option<&mut dyn Subject>, judged: &Option<Json>) -> bool {
    let (Some(subject), Some(judged)) = (subject, judged) else { return false };
    !subject.write().is_ok_and(|now| now.as_str() == judged.as_str())
}

fn policy_input(result: &Json, request: &str) -> Option<Json> {
    let Judged { policy_input, policy_input_frame } = result.parse().ok()?;
    policy_input.or_else(|| {
        let arguments = format!(r#"{{"frame":{},"flow":{request}}}"#, policy_input_frame?.as_str());
        serde_json::from_str::<Judged>(&NO_RUNTIME.call(c"policy_input", &arguments)).ok()?.policy_input
    })
}

async fn yield_once() {
    let mut has_yielded = false;
    poll_fn(|context| {
        if mem::replace(&mut has_yielded, true) {
            return Poll::Ready(());
        }
        context.waker().wake_by_ref();
        Poll::Pending
    })
    .await;
}
