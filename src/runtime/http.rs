//! A small HTTP server that no client can use to hold the worker's descriptors.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::time::Duration;

use futures_util::FutureExt;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Response, StatusCode, header};
use hyper_util::rt::TokioIo;
use tokio::net::TcpListener;

use crate::task::Task;

/// At this many, the oldest makes way, so that idle ones can't shut a probe out.
const MOST_CONNECTIONS: usize = 64;
/// A connection serves one request, and is closed after this long if it hasn't.
const PATIENCE: Duration = Duration::from_secs(10);

pub type Page = Response<String>;

pub fn page(status: StatusCode, content_type: &'static str, body: String) -> Page {
    Response::builder().status(status).header(header::CONTENT_TYPE, content_type).body(body).expect("both are valid")
}

/// `page` is given each request's path.
pub async fn serve<Answer>(listener: TcpListener, page: impl Fn(String) -> Answer + Clone + Send + Sync + 'static)
where
    Answer: Future<Output = Page> + Send,
{
    let mut connections = VecDeque::<Task>::new();
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            tokio::time::sleep(Duration::from_millis(100)).await;
            continue;
        };
        let page = page.clone();
        let service = service_fn(move |request| page(request.uri().path().to_owned()).map(Ok::<_, Infallible>));
        connections.retain(|connection| !connection.is_finished());
        connections.drain(..connections.len().saturating_sub(MOST_CONNECTIONS - 1));
        connections.push_back(Task::spawn(async move {
            let served = http1::Builder::new().keep_alive(false).serve_connection(TokioIo::new(stream), service);
            tokio::time::timeout(PATIENCE, served).await.ok();
        }));
        // The one that made way frees its descriptor only when it gets a turn.
        tokio::task::yield_now().await;
    }
}
