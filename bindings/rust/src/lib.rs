//! libacs decides what an AI agent may do, under the Agent Control Specification.
//!
//! Load a [`Runtime`] once, and run each action through a [`Guard`]. The futures work on any
//! executor. The manual is `docs/rust.md` in the libacs repository.

mod approval;
mod background;
mod callback;
mod edits;
mod error;
mod evaluation;
#[allow(unsafe_code)]
mod ffi;
mod finite;
mod flow;
mod generated;
mod guard;
mod json;
mod messages;
mod runtime;
mod session;
mod steps;
mod stream;

pub use approval::{Escalation, Resolution};
pub use callback::{AnnotatorRequest, PolicyRequest};
pub use error::{Blocked, BoxError, Error, LoadError, Suspended};
pub use evaluation::{Diagnostic, Evaluation, Verdict};
pub use generated::{Decision, Mode, Point, StreamFormat, reason};
pub use guard::Guard;
pub use json::{Json, Payload};
pub use runtime::{Runtime, RuntimeBuilder};
pub use session::{LabelTracker, Note, Session};
pub use stream::{ReleasedStream, StreamOptions};
