//! The keys that one SCAN call found, and what an audit asks of them: their TTLs, their first bytes, and shorter TTLs.

use std::sync::Arc;
use std::time::Duration;

use redis::{Cmd, Value};

use super::{Address, Error, Inspector};

pub struct Page {
    pub keys: Vec<Vec<u8>>,
    /// The primary that holds them.
    pub address: Address,
    pub inspector: Arc<Inspector>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Expiry {
    Never,
    In(Duration),
    /// Expired, deleted or moved since the scan saw it.
    Gone,
}

impl Expiry {
    /// None if it never ends.
    pub fn left(self) -> Option<Duration> {
        match self {
            Self::Never => None,
            Self::In(left) => Some(left),
            Self::Gone => Some(Duration::ZERO),
        }
    }

    fn of(reply: &Value) -> Self {
        match *reply {
            Value::Int(-1) => Self::Never,
            Value::Int(millis @ 0..) => Self::In(Duration::from_millis(millis as u64)),
            _ => Self::Gone,
        }
    }
}

/// Zero would delete the key.
fn millis(ttl: Duration) -> u64 {
    u64::try_from(ttl.as_millis()).unwrap_or(u64::MAX).max(1)
}

impl Page {
    /// A refusal is an error for its key alone, since an ACL may cover some keys and not others.
    pub async fn expiries(&self, keys: &[&[u8]]) -> Result<Vec<Result<Expiry, Error>>, Error> {
        let replies = self.ask("PTTL", keys, |_, _| {}).await?;
        Ok(replies.iter().map(|reply| Error::check(&self.address, "PTTL", reply).map(|()| Expiry::of(reply))).collect())
    }

    /// The first five bytes of each value, which tell a pickle or a lease: none for one that is gone, or isn't a string.
    pub async fn first_bytes(&self, keys: &[&[u8]]) -> Result<Vec<Result<Vec<u8>, Error>>, Error> {
        let replies = self.ask("GETRANGE", keys, |_, command| _ = command.arg(0).arg(4)).await?;
        let bytes = |reply| match reply {
            Value::BulkString(bytes) => Ok(bytes),
            Value::ServerError(refusal) if refusal.code() != "WRONGTYPE" => {
                Err(Error::refused(&self.address, "GETRANGE", &refusal))
            }
            _ => Ok(Vec::new()),
        };
        Ok(replies.into_iter().map(bytes).collect())
    }

    /// Says whose TTL was cut. With `LT`, Redis keeps a shorter one that a service has set since we looked.
    pub async fn shorten(&self, keys: &[&[u8]], ttl_of: impl Fn(usize) -> Duration) -> Result<Vec<bool>, Error> {
        let replies = self.ask("PEXPIRE", keys, |at, command| _ = command.arg(millis(ttl_of(at))).arg("LT")).await?;
        let was_cut = |reply| match reply {
            Value::ServerError(refusal)
                if refusal.details().is_some_and(|text| text.contains("number of arguments")) =>
            {
                Err(Error::at(&self.address, "--fix needs PEXPIRE's LT option, which came with Redis 7.0"))
            }
            reply => Error::check(&self.address, "PEXPIRE", &reply).map(|()| reply == Value::Int(1)),
        };
        replies.into_iter().map(was_cut).collect()
    }

    /// The fields' own TTLs. The inner error is a refusal, as before Redis 7.4 and Valkey 9, which have none.
    pub async fn field_expiries(&self, hash: &[u8], fields: &[&[u8]]) -> Result<Result<Vec<Expiry>, Error>, Error> {
        let replies = self.ask_of_fields("HPTTL", hash, None, fields).await?;
        Ok(replies.map(|replies| replies.iter().map(Expiry::of).collect()))
    }

    /// As [`Self::shorten`].
    pub async fn shorten_fields(&self, hash: &[u8], fields: &[&[u8]], ttl: Duration) -> Result<Vec<bool>, Error> {
        let replies = self.ask_of_fields("HPEXPIRE", hash, Some((millis(ttl), "LT")), fields).await??;
        Ok(replies.into_iter().map(|reply| reply == Value::Int(1)).collect())
    }

    /// A reply for each field.
    async fn ask_of_fields(
        &self,
        name: &str,
        hash: &[u8],
        options: Option<(u64, &str)>,
        fields: &[&[u8]],
    ) -> Result<Result<Vec<Value>, Error>, Error> {
        let finish = |_, command: &mut Cmd| _ = command.arg(options).arg("FIELDS").arg(fields.len()).arg(fields);
        Ok(match self.ask(name, &[hash], finish).await?.pop() {
            Some(Value::Array(replies)) if replies.len() == fields.len() => Ok(replies),
            Some(Value::ServerError(refusal)) => Err(Error::refused(&self.address, name, &refusal)),
            // The hash is gone.
            _ => Ok(vec![Value::Nil; fields.len()]),
        })
    }

    async fn ask(&self, name: &str, keys: &[&[u8]], finish: impl Fn(usize, &mut Cmd)) -> Result<Vec<Value>, Error> {
        let command = |at: usize| {
            let mut command = Cmd::with_capacity(4, name.len() + keys[at].len() + 16);
            finish(at, command.arg(name).arg(keys[at]));
            command
        };
        self.inspector.ask(&Vec::from_iter((0..keys.len()).map(command))).await
    }
}
