//! The guards against signals and forks hold in a program that links the library statically.
#![cfg(target_os = "linux")]
#![expect(unsafe_code, reason = "std can neither fork nor read a signal's flags")]

use std::pin::pin;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, Waker};
use std::{mem, ptr, thread};

use libacs::{Decision, Mode, Point, Runtime, Verdict, reason};
use serde_json::json;
use tokio::signal::unix::{SignalKind, signal};

const MANIFEST: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/rust-email/manifest.yaml");

fn decide(runtime: &Runtime) -> Verdict {
    let snapshot = json!({"tool_call": {"name": "send_email", "args": {"to": "ada@example.com", "body": "Hello"}}});
    let evaluation = pin!(runtime.evaluate(Point::PreToolCall, &snapshot, Mode::Enforce));
    let Poll::Ready(evaluation) = evaluation.poll(&mut Context::from_waker(Waker::noop())) else { panic!("it waited") };
    evaluation.verdict
}

#[tokio::test]
async fn a_handler_that_tokio_installs_runs_on_the_signal_stack() {
    let runtime = Runtime::from_path(MANIFEST).unwrap();
    let mut signals = signal(SignalKind::user_defined1()).unwrap();
    // SAFETY: a sigaction is plain data, and a null action only reads the current one.
    let (flags, this_thread) = unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        assert_eq!(libc::sigaction(libc::SIGUSR1, ptr::null(), &mut action), 0);
        (action.sa_flags, libc::pthread_self())
    };

    let is_over = AtomicBool::new(false);
    let decisions = thread::scope(|scope| {
        scope.spawn(|| {
            while !is_over.load(Ordering::Relaxed) {
                // SAFETY: that thread outlives the scope.
                unsafe { libc::pthread_kill(this_thread, libc::SIGUSR1) };
                thread::sleep(std::time::Duration::from_micros(20));
            }
        });
        let decisions = Vec::from_iter((0..10_000).map(|_| decide(&runtime).decision));
        is_over.store(true, Ordering::Relaxed);
        decisions
    });
    assert!(decisions.iter().all(|decision| *decision == Decision::Allow));
    assert_ne!(flags & libc::SA_ONSTACK, 0);
    assert_eq!(signals.recv().await, Some(()));
}

#[test]
fn a_forked_child_denies_and_its_parent_goes_on() {
    let runtime = Runtime::from_path(MANIFEST).unwrap();
    let mut status = -1;
    // SAFETY: the child only allocates, which glibc allows after a fork, and then exits at once.
    unsafe {
        let child = libc::fork();
        if child == 0 {
            let denies = decide(&runtime).reason.as_deref() == Some(reason::REQUEST_INVALID);
            let refuses = Runtime::from_path(MANIFEST).is_err_and(|error| error.to_string().contains("fork()"));
            libc::_exit(i32::from(!(denies && refuses)));
        }
        assert_eq!(libc::waitpid(child, &mut status, 0), child);
    }
    assert_eq!(status, 0);
    assert!(Command::new("true").status().unwrap().success());
    assert_eq!(decide(&runtime).decision, Decision::Allow);
}
