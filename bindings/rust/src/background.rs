//! Awaits operations that wait on I/O inside the library. One thread collects the answers of all of them.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread;

use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::ffi::{Handle, NO_RUNTIME};

type Delivery = Box<dyn FnOnce(String) + Send>;

struct Queue {
    waiting: BTreeMap<u64, Delivery>,
    last_ticket: u64,
    is_collected: bool,
}

static QUEUE: Mutex<Queue> = Mutex::new(Queue { waiting: BTreeMap::new(), last_ticket: 0, is_collected: false });

fn queue() -> MutexGuard<'static, Queue> {
    QUEUE.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The address keeps the name apart from that of any other user of the library.
fn queue_name() -> String {
    format!("rust-{:p}", &QUEUE)
}

/// Starts an `answer` operation. If its answer cannot be had, `deliver` is dropped without a call.
pub(crate) fn answer(runtime: &Handle, arguments: Value, deliver: impl FnOnce(String) + Send + 'static) {
    let ticket = {
        let mut queue = queue();
        if !queue.is_collected && thread::Builder::new().name("libacs".into()).spawn(collect).is_err() {
            return;
        }
        let ticket = queue.last_ticket + 1;
        queue.waiting.insert(ticket, Box::new(deliver));
        (queue.last_ticket, queue.is_collected) = (ticket, true);
        ticket
    };
    let request = json!({"queue": queue_name(), "ticket": ticket, "operation": "answer", "arguments": arguments});
    if runtime.call(c"submit", &request.to_string()) != "{}" {
        withdraw(ticket);
    }
}

/// The lock is released before the delivery is called or dropped, since either can run other code.
fn withdraw(ticket: u64) -> Option<Delivery> {
    queue().waiting.remove(&ticket)
}

fn collect() {
    #[derive(Deserialize)]
    struct Collected {
        ticket: u64,
        answer: Box<RawValue>,
    }
    let request = json!({"queue": queue_name()}).to_string();
    while let Ok(Collected { ticket, answer }) = serde_json::from_str(&NO_RUNTIME.call(c"collect", &request)) {
        if let Some(deliver) = withdraw(ticket) {
            deliver(Box::<str>::from(answer).into());
        }
    }
    // An answer was lost, and nothing says whose.
    let mut queue = queue();
    let _given_up = std::mem::take(&mut queue.waiting);
    queue.is_collected = false;
    drop(queue);
}
