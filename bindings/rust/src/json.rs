//! JSON as exact text. No error here repeats serde's message, which can quote a value.

use std::any::type_name;
use std::collections::BTreeMap;
use std::fmt;

use serde::de::{DeserializeOwned, Error as _};
use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};

use crate::evaluation::Refusal;
use crate::{finite, reason};

/// A value that a flow can show to a policy, and read back after a transform.
pub trait Payload: Serialize + DeserializeOwned + Send {}

impl<T: Serialize + DeserializeOwned + Send> Payload for T {}

/// JSON text from the runtime, in which every number keeps its digits.
///
/// It can hold a snapshot, so `Debug` does not show it.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Json(pub(crate) Box<RawValue>);

impl Json {
    /// Returns the text.
    pub fn as_str(&self) -> &str {
        self.0.get()
    }

    /// Reads the text as a type of yours, or as a [`serde_json::Value`]. The error quotes none of it.
    pub fn parse<'a, T: Deserialize<'a>>(&'a self) -> serde_json::Result<T> {
        serde_json::from_str(self.as_str()).map_err(|error| {
            let (name, column) = (type_name::<T>(), error.column());
            serde_json::Error::custom(format_args!("the JSON does not fit a {name}, at byte {column}"))
        })
    }

    /// Writes a host's value, unless the text would not show it as it is.
    pub(crate) fn of<T: Serialize + ?Sized>(value: &T) -> Result<Self, Refusal> {
        match to_raw_value(value) {
            Ok(text) if !text.get().contains("null") || finite::check(value).is_ok() => Ok(Self(text)),
            _ => Err(Refusal::new(
                reason::REQUEST_INVALID,
                format!(
                    "a {} has no JSON form: it holds NaN, an infinity or a key that is no string, or its Serialize failed",
                    type_name::<T>()
                ),
            )),
        }
    }

    /// Returns the members of two objects. Where both have a name, the later one counts.
    pub(crate) fn merged(&self, later: &Self) -> Result<Self, Refusal> {
        let members = |object: &Self| {
            let members = object.parse::<BTreeMap<String, Self>>();
            members.map_err(|_| Refusal::new(reason::REQUEST_INVALID, "a snapshot must be an object"))
        };
        let mut all = members(self)?;
        all.extend(members(later)?);
        Self::of(&all)
    }
}

impl fmt::Debug for Json {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Json({} bytes)", self.as_str().len())
    }
}

/// Writes one of the crate's own messages. Should that fail, the library refuses the empty text.
pub(crate) fn message(message: &impl Serialize) -> String {
    serde_json::to_string(message).unwrap_or_default()
}
