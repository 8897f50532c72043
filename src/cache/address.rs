//! Where one Redis server is.

use std::fmt;
use std::net::IpAddr;

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Address {
    pub host: String,
    pub port: u16,
}

impl Address {
    /// Reads `host:port` as Redis writes it, where an empty host means that of the server speaking.
    pub(super) fn announced(text: &str, by: &Self) -> Option<Self> {
        let (host, port) = text.rsplit_once(':')?;
        Some(by.beside(host, port.parse().ok()?))
    }

    /// The server that a MOVED or an ASK from this one names.
    pub(super) fn redirect(&self, refusal: &redis::ServerError) -> Option<Self> {
        Self::announced(refusal.details()?.split(' ').nth(1)?, self)
    }

    pub(super) fn is_ip(&self) -> bool {
        self.host.parse::<IpAddr>().is_ok()
    }

    pub(super) fn beside(&self, host: &str, port: u16) -> Self {
        Self { host: if matches!(host, "" | "?") { &self.host } else { host }.to_owned(), port }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.host, self.port)
    }
}
