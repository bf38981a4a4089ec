//! A bundled annotator waits on the network without holding the caller's thread.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, Thread};

use libacs::{Guard, Runtime};
use serde_json::json;

use crate::{annotated, echo, forbidden, load};

fn serve() -> (TcpListener, Guard) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/", listener.local_addr().unwrap());
    let endpoint = json!({"type": "endpoint", "url": url, "timeout_ms": 300_000});
    (listener, load(Runtime::builder(), annotated("pre_tool_call", endpoint)).guard())
}

/// Accepts a connection, and reads its request.
fn accept(listener: &TcpListener) -> TcpStream {
    let mut reader = BufReader::new(listener.accept().unwrap().0);
    let head = Vec::from_iter((&mut reader).lines().map(Result::unwrap).take_while(|line| !line.is_empty()));
    let length = head.iter().find_map(|line| line.strip_prefix("Content-Length: ")).unwrap();
    reader.read_exact(&mut vec![0; length.parse().unwrap()]).unwrap();
    reader.into_inner()
}

/// The smallest executor, which shows that the crate needs none in particular.
fn block_on<T>(future: impl Future<Output = T>) -> T {
    struct Unpark(Thread);
    impl Wake for Unpark {
        fn wake(self: Arc<Self>) {
            self.0.unpark();
        }
    }
    let (mut future, waker) = (pin!(future), Waker::from(Arc::new(Unpark(thread::current()))));
    loop {
        match future.as_mut().poll(&mut Context::from_waker(&waker)) {
            Poll::Ready(output) => return output,
            Poll::Pending => thread::park(),
        }
    }
}

#[test]
fn one_thread_has_many_calls_in_flight_and_is_also_their_server() {
    let (listener, guard) = serve();
    let mut calls = Vec::from_iter((0..32).map(|number| Box::pin(guard.tool("send", number.to_string(), echo))));
    for call in &mut calls {
        assert!(call.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending());
    }
    for mut connection in Vec::from_iter(calls.iter().map(|_| accept(&listener))) {
        connection.write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\nConnection: close\r\n\r\n{}").unwrap();
    }
    for (number, call) in calls.into_iter().enumerate() {
        assert_eq!(block_on(call).unwrap(), number.to_string());
    }
}

#[test]
fn dropping_a_call_ends_its_request() {
    let (listener, guard) = serve();
    let mut call = Box::pin(guard.tool("send", "text".to_owned(), forbidden));
    assert!(call.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending());
    let mut connection = accept(&listener);
    drop(call);
    // The annotator's own timeout is far longer.
    connection.set_read_timeout(Some(std::time::Duration::from_secs(60))).unwrap();
    assert_eq!(connection.read(&mut [0]).unwrap(), 0);
}
