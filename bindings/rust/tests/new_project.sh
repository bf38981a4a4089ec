#!/bin/sh
# Usage: new_project.sh CRATE | git
#
# Builds the example and the samples of the manual in a new project outside the checkout, from a
# .crate or from the checkout's git URL. Then it moves the programs, and runs them with no environment.
set -eu
root=$(cd "$(dirname "$0")/../../.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
project=$scratch/project
mkdir -p "$project/src/bin" "$scratch/path"
unset LIBACS_ARCHIVE_DIR

if [ "$1" = git ]; then
  source="git = \"file://$root\", rev = \"$(git -C "$root" rev-parse HEAD)\""
else
  tar -xzf "$1" -C "$project"
  source="path = \"$(basename "$1" .crate)\""
  test -s "$project"/libacs-*/THIRD_PARTY_NOTICES
  # The package must build without Go.
  printf '#!/bin/sh\nexit 1\n' > "$scratch/path/go"
  chmod +x "$scratch/path/go"
fi

# The same versions and features as the crate's tests, whose compiled dependencies then serve here too.
cp "$root/bindings/rust/Cargo.lock" "$project/"
cat > "$project/Cargo.toml" <<END
[package]
name = "new-project"
edition = "2024"

[dependencies]
libacs = { $source }
futures-util = { version = "0.3", default-features = false }
$(grep -E '^(serde|serde_json|tokio) =' "$root/bindings/rust/Cargo.toml")
END
cp "$root/examples/rust-email/main.rs" "$project/src/bin/example.rs"
cat "$root/docs/rust.md" "$root/docs/reference/rust.md" > "$scratch/manual.md"
{
  echo '#![deny(warnings)] #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {'
  awk '/^```/ { is_rust = ($0 == "```rust"); next } is_rust' "$scratch/manual.md"
  echo 'Ok(()) }'
} > "$project/src/bin/manual.rs"
sed -n 's|.*// prints ||p' "$scratch/manual.md" > "$scratch/manual.txt"
test -s "$scratch/manual.txt"

(cd "$project" && PATH="$scratch/path:$PATH" cargo build --quiet)
cp -R "$root/examples/rust-email" "$scratch/elsewhere"
cd "$scratch/elsewhere"
mv "${CARGO_TARGET_DIR:-$project/target}/debug/example" "${CARGO_TARGET_DIR:-$project/target}/debug/manual" .
# Each run has another path, so its large files would pile up in a shared target folder.
(cd "$project" && cargo clean --quiet --package libacs --package new-project)
rm -rf "$project"
env -i ./example > example.out
env -i ./manual > manual.out
diff expected.txt example.out
diff ../manual.txt manual.out
echo "The example and the manual's samples ran in a new project, built from $1."
