//! The corpus in tests/golden, which every language must answer alike. Each folder's README describes its cases.

mod evaluations;
mod flows;
mod sessions;
mod streams;
#[path = "../support/mod.rs"]
mod support;

use std::fs;
use std::path::Path;

use serde::de::DeserializeOwned;
use serde_json::Value;

/// Returns each case in a folder, with a name that starts with its file's.
fn cases(folder: &str) -> Vec<(String, Value)> {
    let mut cases = Vec::new();
    for entry in fs::read_dir(support::golden(folder)).unwrap() {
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

fn mode(call: &Value) -> libacs::Mode {
    call.get("mode").map_or(libacs::Mode::Enforce, typed)
}

/// Compares each member of `expect`, apart from those that the caller checks in its own way.
fn check(name: &str, expect: &Value, seen: &Value, apart: &[&str]) {
    for (member, expected) in members(expect).filter(|(member, _)| !apart.contains(&member.as_str())) {
        assert_eq!(seen.get(member), Some(expected), "{member} of {name}");
    }
}
