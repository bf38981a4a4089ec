//! Checks the declarations in src/ffi.rs against include/acs.h.

const HEADER: &str = include_str!("../../../include/acs.h");
const FFI: &str = include_str!("../src/ffi.rs");

fn between<'a>(text: &'a str, start: &str, end: &str) -> &'a str {
    text.split_once(start).unwrap().1.split_once(end).unwrap().0
}

/// Spells a C type, or a C parameter, as Rust does but without spaces.
fn as_rust(c: &str) -> String {
    let (kind, name) = c.trim().split_at(c.trim().rfind([' ', '*']).unwrap() + 1);
    let kind = match kind.trim() {
        "void" => "",
        "uint32_t" => "u32",
        "acs_runtime" => "u64",
        "size_t" => "usize",
        "size_t *" => "*mutusize",
        "char *" => "*mutc_char",
        "char **" => "*mut*mutc_char",
        "const char *" => "*constc_char",
        // The crate passes only null.
        "const acs_callbacks *" => "*constc_void",
        other => panic!("unknown C type {other}"),
    };
    format!("{name}:{kind}")
}

#[test]
fn each_function_is_declared_as_in_the_header() {
    let block = between(FFI, "unsafe extern \"C\" {", "}");
    let functions = Vec::from_iter(block.split("fn ").skip(1).map(|rest| rest.split_once(';').unwrap().0));
    assert_eq!((functions.len(), FFI.matches("extern").count()), (5, 1));
    for function in functions {
        let name = function.split_once('(').unwrap().0;
        let line =
            HEADER.lines().find(|line| !line.starts_with([' ', '/']) && line.contains(&format!("{name}("))).unwrap();
        let head = line.split_once('(').unwrap().0;
        let parameters =
            between(HEADER, &format!("\n{head}("), ");").split(',').filter(|parameter| *parameter != "void");
        let parameters = Vec::from_iter(parameters.map(as_rust)).join(",");
        let returns = as_rust(head).replace(&format!("{name}:"), "->");
        let expected = format!("{name}({parameters}){}", returns.trim_end_matches("->"));
        assert_eq!(function.split_whitespace().collect::<String>().replace(",)", ")"), expected);
    }
}

#[test]
fn a_handle_is_as_in_the_header() {
    assert!(HEADER.contains("typedef uint64_t acs_runtime;"));
    assert_eq!(
        between(FFI, "const ACS_NO_RUNTIME: u64 = ", ";"),
        between(HEADER, "ACS_NO_RUNTIME ((acs_runtime)", ")")
    );
}
