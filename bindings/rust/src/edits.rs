//! Makes a typed value from edited or approved JSON. It works on text, since a
//! `serde_json::Value` would round the integers that need more than 64 bits.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer, Serialize};
use serde_json::value::{RawValue, to_raw_value};

use crate::{Json, Payload};

#[derive(Deserialize)]
pub(crate) struct Edit {
    path: Vec<Step>,
    /// Without one the member is removed, which differs from setting it to `null`.
    #[serde(default, deserialize_with = "present")]
    value: Option<Json>,
}

fn present<'de, D: Deserializer<'de>>(member: D) -> Result<Option<Json>, D::Error> {
    Json::deserialize(member).map(Some)
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Step {
    Index(usize),
    Name(String),
}

/// JSON that is parsed only as far as it has been opened.
#[derive(Serialize)]
#[serde(untagged)]
enum Node<'a> {
    Text(&'a RawValue),
    Object(BTreeMap<String, Node<'a>>),
    Array(Vec<Node<'a>>),
}

impl<'de> Deserialize<'de> for Node<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        <&RawValue>::deserialize(deserializer).map(Node::Text)
    }
}

impl<'a> Node<'a> {
    fn open(&mut self) -> Option<&mut Self> {
        match *self {
            Self::Text(text) if text.get().starts_with('{') => {
                *self = Self::Object(Deserialize::deserialize(text).ok()?)
            }
            Self::Text(text) if text.get().starts_with('[') => {
                *self = Self::Array(Deserialize::deserialize(text).ok()?)
            }
            _ => {}
        }
        Some(self)
    }

    fn set(&mut self, path: &[Step], value: Option<&'a RawValue>) -> Option<()> {
        let Some((step, rest)) = path.split_first() else {
            return value.map(|value| *self = Self::Text(value));
        };
        match (self.open()?, step, value) {
            (Self::Object(members), Step::Name(name), None) if rest.is_empty() => members.remove(name).map(drop),
            (Self::Object(members), Step::Name(name), _) => {
                members.entry(name.clone()).or_insert(NULL).set(rest, value)
            }
            (Self::Array(elements), Step::Index(index), _) => elements.get_mut(*index)?.set(rest, value),
            _ => None,
        }
    }

    fn text(&self) -> Option<&'a str> {
        if let Self::Text(text) = self { Some(text.get()) } else { None }
    }
}

const NULL: Node<'static> = Node::Text(RawValue::NULL);

pub(crate) fn apply(original: &Json, edits: &[Edit]) -> Option<Json> {
    let mut root = Node::Text(&original.0);
    for edit in edits {
        root.set(&edit.path, edit.value.as_ref().map(|value| &*value.0))?;
    }
    to_raw_value(&root).ok().map(Json)
}

/// Returns a `T` and its own JSON, unless reading it drops, adds or changes anything.
pub(crate) fn read_exactly<T: Payload>(wanted: &Json) -> Option<(T, Json)> {
    let value = wanted.parse().ok()?;
    let written = Json::of(&value).ok()?;
    same(Node::Text(&written.0), Node::Text(&wanted.0)).then_some((value, written))
}

/// Allows only for what types do to JSON: `None` is null or absent, `1` is `1.0`, and a set has its own order.
fn same(mut left: Node, mut right: Node) -> bool {
    if left.text() == right.text() {
        return true;
    }
    if left.open().is_none() || right.open().is_none() {
        return false;
    }
    match (left, right) {
        (Node::Object(left), Node::Object(mut right)) => {
            left.into_iter().all(|(name, member)| same(member, right.remove(&name).unwrap_or(NULL)))
                && right.into_values().all(|member| same(member, NULL))
        }
        (Node::Array(left), Node::Array(right)) if left.len() == right.len() => {
            sorted(&left) == sorted(&right) || left.into_iter().zip(right).all(|(left, right)| same(left, right))
        }
        (Node::Text(left), Node::Text(right)) => respelt(left) == respelt(right),
        _ => false,
    }
}

fn sorted<'a>(elements: &[Node<'a>]) -> Vec<Option<&'a str>> {
    let mut texts: Vec<_> = elements.iter().map(Node::text).collect();
    texts.sort_unstable();
    texts
}

/// Gives equal scalars one spelling. A whole float gets all its digits, so it equals no integer that it only rounds.
fn respelt(scalar: &RawValue) -> String {
    let text = scalar.get();
    match text.parse::<f64>() {
        Ok(_) if !text.contains(['.', 'e', 'E']) => text.to_owned(),
        Ok(number) if number.fract() == 0.0 => format!("{number:.0}"),
        Ok(number) => number.to_string(),
        Err(_) => String::deserialize(scalar).map_or_else(|_| text.to_owned(), |string| format!("{string:?}")),
    }
}
