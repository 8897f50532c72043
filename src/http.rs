//! Serves `/metrics`, `/healthz` and `/readyz`.

use std::sync::Arc;

use axum::http::{StatusCode, header};
use axum::routing::get;
use tokio::net::TcpListener;

/// A probe's answer: fine, or the reason why not.
type Probe = Arc<dyn Fn() -> Result<(), String> + Send + Sync>;

pub struct Pages {
    pub metrics: Arc<dyn Fn() -> String + Send + Sync>,
    pub healthy: Probe,
    pub ready: Probe,
}

pub async fn serve(listener: TcpListener, Pages { metrics, healthy, ready }: Pages) {
    let probe = |probe: Probe| {
        get(async move || match probe() {
            Ok(()) => (StatusCode::OK, "ok\n".to_owned()),
            Err(reason) => (StatusCode::SERVICE_UNAVAILABLE, reason + "\n"),
        })
    };
    let metrics = get(async move || ([(header::CONTENT_TYPE, "text/plain; version=0.0.4")], metrics()));
    let routes = axum::Router::new().route("/metrics", metrics).route("/healthz", probe(healthy));
    // It only ever retries: an error in accepting is logged and waited out.
    axum::serve(listener, routes.route("/readyz", probe(ready))).await.ok();
}
