//! What the test programs share.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};
use std::pin::Pin;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll};
use std::{fs, io, mem, process};

use futures_core::Stream;
use serde_json::Value;

/// A new folder, which is removed with this value.
pub struct Folder(pub PathBuf);

impl Folder {
    pub fn new() -> Self {
        static COUNT: AtomicUsize = AtomicUsize::new(0);
        let name = format!("{}-{}", process::id(), COUNT.fetch_add(1, Ordering::Relaxed));
        let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
        let _ = fs::remove_dir_all(&path);
        fs::create_dir_all(&path).unwrap();
        Self(path)
    }

    pub fn path(&self, name: &str) -> String {
        self.0.join(name).to_str().unwrap().to_owned()
    }

    pub fn write(&self, name: &str, text: &str) -> String {
        fs::create_dir_all(self.0.join(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), text).unwrap();
        self.path(name)
    }

    pub fn audit_lines(&self) -> Vec<Value> {
        let log = fs::read_to_string(self.path("audit.jsonl")).unwrap();
        let whole = log.split_inclusive('\n').filter(|line| line.ends_with('\n'));
        whole.map(|line| serde_json::from_str(line).unwrap()).collect()
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        // This fails if a dropped flow is still writing its session.
        let _ = fs::remove_dir_all(&self.0);
    }
}

/// A list that callbacks add to.
#[derive(Clone, Default)]
pub struct Log(Arc<Mutex<Vec<Value>>>);

impl Log {
    pub fn push(&self, item: impl serde::Serialize) {
        self.0.lock().unwrap().push(serde_json::to_value(item).unwrap_or_default());
    }

    pub fn len(&self) -> usize {
        self.0.lock().unwrap().len()
    }

    pub fn take(&self) -> Value {
        mem::take(&mut *self.0.lock().unwrap()).into()
    }
}

/// A model's stream, which makes its reader wait before each chunk.
pub struct Source {
    chunks: VecDeque<io::Result<Vec<u8>>>,
    is_ready: bool,
    pub ended: Arc<AtomicBool>,
}

impl Source {
    pub fn new(chunks: impl IntoIterator<Item = io::Result<Vec<u8>>>) -> Self {
        Self { chunks: chunks.into_iter().collect(), is_ready: false, ended: Arc::default() }
    }
}

impl Stream for Source {
    type Item = io::Result<Vec<u8>>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.is_ready = !self.is_ready;
        if self.is_ready {
            context.waker().wake_by_ref();
            return Poll::Pending;
        }
        self.ended.store(self.chunks.is_empty(), Ordering::SeqCst);
        Poll::Ready(self.chunks.pop_front())
    }
}

/// Polls a future until `stop` holds, and then drops it, as a caller that gives up does.
pub async fn unless<T>(stop: impl Fn() -> bool, future: impl Future<Output = T>) -> Option<T> {
    let mut future = Box::pin(future);
    std::future::poll_fn(|context| {
        if !stop() {
            if let Poll::Ready(output) = future.as_mut().poll(context) {
                return Poll::Ready(Some(output));
            }
        }
        if stop() { Poll::Ready(None) } else { Poll::Pending }
    })
    .await
}
