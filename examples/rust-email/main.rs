//! Guards a tool that sends mail. Run it in this folder:
//!
//!     cargo run --manifest-path ../../bindings/rust/Cargo.toml --example email

use std::io;

use libacs::{BoxError, Error, Resolution, Runtime};
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
struct Mail {
    to: String,
    body: String,
}

async fn send(mail: Mail) -> io::Result<String> {
    Ok(format!("Sent {:?} to {}", mail.body, mail.to))
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), BoxError> {
    let runtime = Runtime::from_path("manifest.yaml")?;
    let guard = runtime.guard().resolver(|asked| async { Ok(Resolution::suspend(asked.action_identity)) });

    let mut pending = Vec::new();
    for (to, body) in [
        ("ada@example.com", "Lunch at noon?"),
        ("ada@example.com", "Your parcel is TRACK-4821."),
        ("eve@example.net", "Here are the accounts."),
        ("all@example.com", "The office is closed."),
    ] {
        match guard.tool("send_email", Mail { to: to.into(), body: body.into() }, send).await {
            Ok(receipt) => println!("{receipt}"),
            Err(Error::Suspended(suspended)) => pending.push(suspended),
            Err(error) => println!("{error}"),
        }
    }

    // A real host stores each record, and resumes it when a person has answered.
    for suspended in pending {
        let approval = Resolution::allow(suspended.action_identity);
        println!("After approval: {}", guard.resume(suspended.record.as_str(), approval, send).await?);
    }
    Ok(())
}
