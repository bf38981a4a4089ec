//! Reads a model's stream as the machine says, and only as fast as it is read itself.

use std::future::poll_fn;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};
use std::{fmt, mem};

use base64::prelude::{BASE64_STANDARD, Engine};
use futures_core::Stream;
use serde::Serialize;

use crate::callback::BoxFuture;
use crate::evaluation::Refusal;
use crate::flow::Flow;
use crate::messages::{Content, Event, Reading};
use crate::{BoxError, Error, StreamFormat, reason};

/// How long a step must take for the chunks that arrived meanwhile to matter.
const SLOW_STEP: Duration = Duration::from_millis(5);

/// A stream's format, and when its text may leave.
#[derive(Clone, Copy, Debug, Serialize)]
#[must_use]
pub struct StreamOptions {
    format: StreamFormat,
    release: &'static str,
    holdback: Option<u32>,
    annotator_step: Option<u32>,
}

impl StreamOptions {
    /// Releases nothing until the whole response is permitted.
    pub fn whole(format: StreamFormat) -> Self {
        Self { format, release: "whole", holdback: None, annotator_step: None }
    }

    /// Releases text as it is permitted. What has left cannot be recalled.
    pub fn incremental(format: StreamFormat) -> Self {
        Self { release: "incremental", ..Self::whole(format) }
    }

    /// Sets how many code points at the end of each text wait for more.
    pub fn holdback(self, code_points: u32) -> Self {
        Self { holdback: Some(code_points), ..self }
    }

    /// Sets how many code points must arrive between two steps, if the point has annotators.
    pub fn annotator_step(self, code_points: u32) -> Self {
        Self { annotator_step: Some(code_points), ..self }
    }
}

type Piece = Result<Vec<u8>, Error>;

/// The server-sent events that may leave. If a policy stops them, the last is an error event in
/// the provider's format, and an [`Error`] follows. Dropping this drops the source.
#[must_use = "a stream does nothing unless it is read"]
pub struct ReleasedStream(Option<BoxFuture<Option<(Piece, Reader)>>>);

impl ReleasedStream {
    pub(crate) fn new<B: AsRef<[u8]>, E: Into<BoxError>>(
        mut flow: Flow,
        source: impl Stream<Item = Result<B, E>> + Send + 'static,
    ) -> Result<Self, Error> {
        let reading = flow.reading.ok_or_else(|| flow.cannot_follow())?;
        if reading.pass_through {
            flow.forget();
        }
        let mut source = Box::pin(source);
        let source: Source = Box::new(move |context| {
            let chunk = source.as_mut().poll_next(context);
            chunk.map_ok(|bytes| bytes.as_ref().to_vec()).map_err(|error| Error::Action(error.into()))
        });
        let reader =
            Reader { flow, source: Some(source), reading, held: Vec::new(), catch_up: Instant::now(), stop: None };
        Ok(Self(Some(Box::pin(reader.next()))))
    }

    /// Returns the next bytes, or `None` at the end, without the need for a `StreamExt`. It is cancel safe.
    pub async fn next_bytes(&mut self) -> Result<Option<Vec<u8>>, Error> {
        poll_fn(|context| Pin::new(&mut *self).poll_next(context)).await.transpose()
    }
}

impl Stream for ReleasedStream {
    type Item = Result<Vec<u8>, Error>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let Some(next) = &mut self.0 else { return Poll::Ready(None) };
        let (piece, reader) = ready!(next.as_mut().poll(context)).unzip();
        self.0 = reader.map(|reader| Box::pin(reader.next()) as _);
        Poll::Ready(piece)
    }
}

impl fmt::Debug for ReleasedStream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ReleasedStream").finish_non_exhaustive()
    }
}

type Source = Box<dyn FnMut(&mut Context<'_>) -> Poll<Option<Piece>> + Send>;

struct Reader {
    flow: Flow,
    /// It is `None` once the stream is over.
    source: Option<Source>,
    reading: Reading,
    /// What the machine has not been sent.
    held: Vec<u8>,
    /// When the chunks that arrived during the last step will have been read.
    catch_up: Instant,
    /// The error that follows the last event.
    stop: Option<Error>,
}

impl Reader {
    async fn next(mut self) -> Option<(Piece, Self)> {
        while self.source.is_some() {
            match if self.is_step_due() { self.step().await } else { self.read().await } {
                Ok(bytes) if bytes.is_empty() => {}
                Ok(bytes) => return Some((Ok(bytes), self)),
                Err(error) => {
                    (self.source, self.held) = (None, Vec::new());
                    self.stop = Some(self.flow.failed(error).await);
                    if let Some(last_event) = self.flow.released.take() {
                        return Some((Ok(last_event.into()), self));
                    }
                }
            }
        }
        Some((Err(self.stop.take()?), self))
    }

    fn is_step_due(&self) -> bool {
        let Reading { incremental, step_bytes, max_step_bytes, .. } = self.reading;
        let held = self.held.len();
        incremental && held >= step_bytes.max(1) && (held >= max_step_bytes || Instant::now() >= self.catch_up)
    }

    async fn step(&mut self) -> Piece {
        let started = Instant::now();
        self.flow.tell(Event::Chunks(encoded(&mem::take(&mut self.held)))).await?;
        self.reading = self.flow.reading.ok_or_else(|| self.flow.cannot_follow())?;
        let released = self.flow.released.take().unwrap_or_default();
        if !released.is_empty() && started.elapsed() > SLOW_STEP {
            self.catch_up = Instant::now() + started.elapsed();
        }
        Ok(released.into())
    }

    async fn read(&mut self) -> Piece {
        let chunk = poll_fn(|context| self.source.as_mut().map_or(Poll::Ready(None), |source| source(context))).await;
        let Some(chunk) = chunk.transpose()? else {
            return self.end(encoded(&self.held)).await;
        };
        if self.reading.pass_through {
            return Ok(chunk);
        }
        self.held.extend(&chunk);
        match self.reading.max_bytes {
            _ if self.reading.observe => Ok(chunk),
            Some(limit) if self.held.len() > limit => {
                let detail = format!("the stream is over max_stream_bytes ({limit})");
                self.end(Content::Failure(Refusal::new(reason::RESOURCE_LIMIT_EXCEEDED, detail))).await
            }
            _ => Ok(Vec::new()),
        }
    }

    async fn end(&mut self, rest: Content) -> Piece {
        self.source = None;
        let original = mem::take(&mut self.held);
        if !self.reading.pass_through {
            self.flow.tell(Event::Stream(rest)).await?;
        }
        Ok(match self.flow.released.take() {
            Some(anew) => anew.into(),
            None if self.reading.observe || self.reading.incremental => Vec::new(),
            None => original,
        })
    }
}

/// A verdict is due on what the caller of an observed stream has seen.
impl Drop for Reader {
    fn drop(&mut self) {
        if self.reading.observe && !self.held.is_empty() {
            self.flow.abandon(&Event::Chunks(encoded(&self.held)));
        }
    }
}

fn encoded(bytes: &[u8]) -> Content {
    Content::Stream { sse_base64: BASE64_STANDARD.encode(bytes) }
}
