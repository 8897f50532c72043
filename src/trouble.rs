//! Logs that stay quiet however long a fault lasts.

use std::fmt::Display;
use std::time::{Duration, Instant};

use anyhow::bail;

/// A cause that keeps changing its wording is logged no more often than this.
const RESTATE_AFTER: Duration = Duration::from_secs(30);
const RETRY_AFTER: Duration = Duration::from_secs(1);
const LIMIT_WINDOW: Duration = Duration::from_secs(10);
const LINES_PER_WINDOW: u32 = 20;

/// One line when trouble begins and one when it ends.
pub struct Trouble {
    begins: &'static str,
    ends: &'static str,
    current: Option<Spell>,
}

struct Spell {
    since: Instant,
    cause: String,
    logged: (Instant, String),
}

impl Trouble {
    pub fn new(begins: &'static str, ends: &'static str) -> Self {
        Self { begins, ends, current: None }
    }

    pub fn report(&mut self, cause: Option<impl Display>) {
        let Some(cause) = cause.map(|cause| cause.to_string()) else {
            if let Some(spell) = self.current.take() {
                tracing::info!(after_seconds = spell.since.elapsed().as_secs(), "{}", self.ends);
            }
            return;
        };
        let now = Instant::now();
        let (since, logged) = self.current.take().map_or((now, None), |spell| (spell.since, Some(spell.logged)));
        let logged = logged.filter(|(at, said)| *said == cause || now - *at < RESTATE_AFTER).unwrap_or_else(|| {
            tracing::warn!(cause, "{}", self.begins);
            (now, cause.clone())
        });
        self.current = Some(Spell { since, cause, logged });
    }

    /// The cause, if the trouble has lasted at least this long.
    pub fn outlasts(&self, time: Duration) -> Option<&str> {
        self.current.as_ref().filter(|spell| spell.since.elapsed() >= time).map(|spell| spell.cause.as_str())
    }
}

/// Blocks. Tries again until it has failed for this long.
pub fn patiently<T, E: Display>(patience: Duration, mut ask: impl FnMut() -> Result<T, E>) -> anyhow::Result<T> {
    let (started, mut trouble) = (Instant::now(), Trouble::new("trying again", "that has worked now"));
    loop {
        match ask() {
            Err(error) if patience.is_zero() => bail!("{error}"),
            Err(error) if started.elapsed() >= patience => bail!("{error} (tried for {patience:?})"),
            Err(error) => trouble.report(Some(error)),
            Ok(answer) => {
                trouble.report(None::<E>);
                return Ok(answer);
            }
        }
        std::thread::sleep(RETRY_AFTER);
    }
}

/// Caps the lines that a stream of bad records can cause.
#[derive(Default)]
pub struct LogLimit {
    window: Option<Instant>,
    lines: u32,
    unlogged: u64,
}

impl LogLimit {
    /// Some if a line may be logged: with how many were held back before it, if any.
    pub fn allow(&mut self) -> Option<Option<u64>> {
        if self.window.is_none_or(|start| start.elapsed() >= LIMIT_WINDOW) {
            (self.window, self.lines) = (Some(Instant::now()), 0);
        }
        if self.lines == LINES_PER_WINDOW {
            self.unlogged += 1;
            return None;
        }
        self.lines += 1;
        Some(Some(std::mem::take(&mut self.unlogged)).filter(|unlogged| *unlogged > 0))
    }
}
