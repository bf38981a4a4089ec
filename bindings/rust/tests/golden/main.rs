//! The corpus in tests/golden, which every language must answer alike. Each folder's README describes its cases.

mod evaluations;
mod flows;
mod sessions;
mod streams;
#[path = "../support/mod.rs"]
mod support;

use std::fs;
use std::path::{Path, PathBuf};

use libacs::{Error, Mode};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

fn golden(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/golden").join(path)
}

/// Returns each case in a folder, with a name that starts with its file's.
fn cases(folder: &str) -> Vec<(String, Value)> {
    let mut cases = Vec::new();
    for entry in fs::read_dir(golden(folder)).unwrap() {
        let path = entry.unwrap().path();
        let file = path.file_name().unwrap().to_str().unwrap();
        if file.ends_with(".json") && file != "manifest.json" {
            let Value::Array(list) = read(&path) else { panic!("{file} is no list") };
            cases.extend(list.into_iter().map(|case| (format!("{file}: {}", case["name"]), case)));
        }
    }
    assert!(cases.len() > 20, "{folder} has too few cases");
    cases
}

fn read(path: &Path) -> Value {
    serde_json::from_str(&fs::read_to_string(path).unwrap()).unwrap()
}

fn typed<T: DeserializeOwned>(value: &Value) -> T {
    T::deserialize(value).unwrap()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

/// An absent list is an empty one.
fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn members(object: &Value) -> impl Iterator<Item = (&String, &Value)> {
    object.as_object().into_iter().flatten()
}

fn mode(call: &Value) -> Mode {
    call.get("mode").map_or(Mode::Enforce, typed)
}

/// Spells an error as the corpus's `outcome`.
fn outcome_of(error: &Error) -> Value {
    match error {
        Error::Blocked(blocked) => json!({"blocked": blocked.point, "reason": blocked.evaluation.verdict.reason}),
        Error::Suspended(suspended) => json!({"suspended": suspended.point}),
        Error::Action(_) => json!({"failed": true}),
        other => panic!("unknown error {other}"),
    }
}

/// Compares each member of `expect`, apart from those that the caller checks in its own way.
fn check(name: &str, expect: &Value, seen: &Value, apart: &[&str]) {
    for (member, expected) in members(expect).filter(|(member, _)| !apart.contains(&member.as_str())) {
        assert_eq!(seen.get(member), Some(expected), "{member} of {name}");
    }
}
