//! An open connection to one server, whose errors name that server.

use redis::aio::MultiplexedConnection;
use redis::{Cmd, FromRedisValue, Pipeline, RedisError, Value};

use super::{Address, Error};
use crate::task::Task;

pub struct Connection {
    pub(super) address: Address,
    pub(super) inner: MultiplexedConnection,
    /// Keeps it logged in, if the password or the token can change.
    pub(super) _renewal: Option<Task>,
}

impl Connection {
    pub(super) fn new(address: &Address, inner: MultiplexedConnection) -> Self {
        Self { address: address.clone(), inner, _renewal: None }
    }

    /// A refusal is its command's reply.
    pub(super) async fn send(&self, pipeline: &Pipeline) -> Result<Vec<Value>, Error> {
        let replies = self.inner.clone().send_packed_commands(pipeline, 0, pipeline.len()).await;
        replies.map_err(|error| Error::at(&self.address, error))
    }

    /// The inner error is the server's refusal; the outer one means that it didn't answer.
    pub(super) async fn query<T: FromRedisValue>(&self, command: &Cmd) -> Result<Result<T, RedisError>, Error> {
        let reply = self.ask(command).await?;
        Ok(reply.extract_error().and_then(|value| Ok(redis::from_redis_value(value)?)))
    }

    /// Runs a command whose reply is of no interest. A refusal is an error.
    pub async fn attempt(&self, command: &str, arguments: &[&str]) -> Result<(), Error> {
        let reply = self.ask(redis::cmd(command).arg(arguments)).await?;
        Error::check(&self.address, command, &reply)
    }

    /// A refusal is the reply.
    pub(super) async fn ask(&self, command: &Cmd) -> Result<Value, Error> {
        self.inner.clone().send_packed_command(command).await.map_err(|error| Error::at(&self.address, error))
    }
}
