//! Redis, whether standalone, behind Sentinel or clustered: operations in, acknowledgements out.
//!
//! Routing is ours rather than the client crate's, whose cluster client can drop a slot's keys and
//! still report success, and whose connection manager keeps a silent or demoted node.

mod access;
mod address;
mod channel;
mod collections;
mod connection;
mod counts;
mod deleter;
mod echoes;
mod evictor;
mod index;
mod inspector;
mod judge;
mod login;
mod nodes;
mod outlet;
mod pace;
mod page;
pub mod patterns;
mod queue;
mod reading;
mod resolver;
mod router;
mod scanner;
mod session;
mod slots;
mod spread;
mod sweep;
mod topology;
mod tracker;
mod values;
mod versions;
mod witness;

pub use access::{Access, Auth, Tls};
pub use address::Address;
pub use collections::{Slice, Walk};
pub use connection::Connection;
pub use counts::{AllCounts, Counts};
pub use deleter::Deleter;
pub use evictor::{Evictor, Options};
pub use index::LiveIndex;
pub use inspector::Inspector;
pub use login::Credentials;
pub use nodes::Node;
pub use pace::{Metered, Pace};
pub use page::{Expiry, Page};
pub use router::{Health, Verb};
pub use slots::{Endpoint, Map};
pub use spread::SPREAD;
pub use topology::Topology;
pub use tracker::{Heard, Trackers};
pub use values::{Location, Stored, Values};
pub use witness::{Chain, Exchanged, Witness, is_witness};

/// Something that Redis didn't do. The text names the server and never holds a password or a key.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{text}")]
pub struct Error {
    text: String,
    /// As opposed to something about the cluster as a whole.
    is_about_one_server: bool,
}

impl Error {
    pub fn at(address: &Address, cause: impl std::fmt::Display) -> Self {
        let mut text = format!("Redis at {address}: {cause}");
        // Redis quotes the arguments of a command that it doesn't know, which may be a key or a password.
        text.truncate(text.find(", with args").unwrap_or(text.len()));
        Self { text, is_about_one_server: true }
    }

    fn of_cluster(text: impl Into<String>) -> Self {
        Self { text: text.into(), is_about_one_server: false }
    }

    fn refused(address: &Address, command: &str, refusal: &redis::ServerError) -> Self {
        // An ACL refusal can quote the key, which may be personal data.
        let details = refusal.details().unwrap_or_default();
        let cause = match refusal.code() {
            "NOPERM" if details.contains("command") => "the user may not run it; add it to the user's ACL",
            "NOPERM" if command == "PUBLISH" => {
                "the user may not use the channel; add it to the user's ACL, after an &"
            }
            "NOPERM" => "the user may not touch the key; add its namespace to the user's ACL",
            _ => details,
        };
        Self::at(address, format_args!("{command} was refused: {} {cause}", refusal.code()))
    }

    /// Fails if the reply is a refusal.
    fn check(address: &Address, command: &str, reply: &redis::Value) -> Result<(), Self> {
        let redis::Value::ServerError(refusal) = reply else { return Ok(()) };
        Err(Self::refused(address, command, refusal))
    }
}

/// Whether the connection leads to a replica, or has lost its login.
fn needs_reconnect(refusal: &redis::ServerError) -> bool {
    matches!(refusal.code(), "READONLY" | "NOAUTH")
}

/// Whether the server will never run this for us, as opposed to not now. Envoy's errors have no code, and start with
/// `unsupported command` or `invalid request`.
fn is_forbidden(code: Option<&str>) -> bool {
    matches!(code, Some("NOPERM" | "ERR" | "WRONGTYPE" | "unsupported" | "invalid"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_unknown_commands_arguments_are_left_out() {
        let said = "ERR unknown command 'HELLO', with args beginning with: '3' 'AUTH' 'app' 'hunter2'";
        let error = Error::at(&Address { host: "cache".into(), port: 6379 }, said);
        assert_eq!(error.to_string(), "Redis at cache:6379: ERR unknown command 'HELLO'");
    }
}
