//! Redis, whether standalone, behind Sentinel or clustered.
//!
//! Routing is ours rather than the client crate's, whose cluster client can drop a slot's keys and
//! still report success, and whose connection manager keeps a silent or demoted node.

mod access;
mod deleter;
mod flight;
mod inspector;
mod lane;
mod link;
mod nodes;
mod router;
mod scanner;
mod slots;
mod topology;
mod tracker;
mod witness;

pub use access::{Access, Address, Credentials, Tls};
pub use deleter::{Deleter, Health, Keys, Verb};
pub use inspector::Expiry;
pub use link::Link;
pub use scanner::{Page, Scanner};
pub use slots::Map;
pub use topology::Topology;
pub use tracker::{Heard, Trackers};
pub use witness::{Exchange, exchange_witness, is_witness, witness_key};

/// Something that Redis didn't do. The text names the server and never holds a password or a key.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Error(String);

impl Error {
    pub fn at(address: &Address, cause: impl std::fmt::Display) -> Self {
        Self(format!("Redis at {address}: {cause}"))
    }

    fn refused(address: &Address, command: &str, refusal: &redis::ServerError) -> Self {
        // An ACL refusal and an unknown command both quote the key, which may be personal data.
        let details = refusal.details().unwrap_or_default();
        let cause = match refusal.code() {
            "NOPERM" if details.contains("command") => "the user may not run it; add it to the user's ACL",
            "NOPERM" => "the user may not touch the key; add its namespace to the user's ACL",
            _ => details.split(", with args").next().unwrap_or_default(),
        };
        Self::at(address, format_args!("{command} was refused: {} {cause}", refusal.code()))
    }
}

/// Whether the server will never run this for us, as opposed to not now.
fn is_forbidden(code: Option<&str>) -> bool {
    matches!(code, Some("NOPERM" | "ERR" | "WRONGTYPE"))
}
