//! Takes up new mappings on SIGHUP, or when their files change.

use std::sync::Arc;
use std::time::Duration;

use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc;

use crate::config::{self, Settings};
use crate::rules::mapping::Mappings;
use crate::task::{Task, blocking};

/// Polling sees a ConfigMap's symlink swap and a network mount alike.
const POLL_INTERVAL: Duration = Duration::from_secs(1);
/// Files that are being written are left until they have been still for this long.
const SETTLE: Duration = Duration::from_millis(250);

/// Gives the mappings each time that they are loaded anew, until the task is dropped. Call it before they are first
/// loaded, so that no change falls in between.
pub fn watch(settings: &Settings) -> std::io::Result<(Task, mpsc::Receiver<anyhow::Result<Mappings>>)> {
    let ((sender, loaded), settings) = (mpsc::channel(1), Arc::new(settings.clone()));
    let (mut hangups, mut seen) = (signal(SignalKind::hangup())?, config::mappings_fingerprint(&settings));
    let watcher = Task::spawn(async move {
        let fingerprint = || {
            let settings = settings.clone();
            blocking(move || config::mappings_fingerprint(&settings))
        };
        loop {
            let was_asked = tokio::time::timeout(POLL_INTERVAL, hangups.recv()).await.is_ok();
            let mut now = fingerprint().await;
            if !was_asked && now == seen {
                continue;
            }
            while std::mem::replace(&mut seen, now) != now {
                tokio::time::sleep(SETTLE).await;
                now = fingerprint().await;
            }
            let settings = settings.clone();
            sender.send(blocking(move || config::load_mappings_to_run(&settings)).await).await.ok();
        }
    });
    Ok((watcher, loaded))
}
