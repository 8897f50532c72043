//! Logging in to Redis, and again whenever the password or the token changes.

use std::time::Duration;

use percent_encoding::percent_decode_str;
use redis::aio::MultiplexedConnection;

use super::{Address, Connection, Error};
use crate::cloud::Tokens;
use crate::secret::Secret;
use crate::task::Task;
use crate::trouble::Trouble;

const CHECK_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Clone, Default)]
pub struct Credentials {
    pub username: Option<String>,
    pub password: Option<Secret>,
}

/// Where a user's name and password come from.
#[derive(Clone, Default)]
pub struct Login {
    /// These beat the URL's.
    pub given: Credentials,
    pub url: Secret,
    /// In place of a password.
    pub tokens: Option<Tokens>,
}

#[derive(PartialEq)]
pub struct User {
    pub name: Option<String>,
    pub password: Option<String>,
}

impl Login {
    /// The user as the settings and their files have it now.
    pub fn written(&self) -> User {
        let url = self.url.current();
        let user = url.split_once("://").and_then(|(_, rest)| rest.rsplit_once('@')).map_or("", |(user, _)| user);
        let (name, password) = user.split_once(':').unwrap_or((user, ""));
        let name = self.given.username.clone().or(decode(name));
        let password = self.given.password.as_ref().map(Secret::current).or(decode(password));
        // A `nopass` user is logged in by any password.
        User { password: password.or(name.as_ref().map(|_| String::new())), name }
    }

    pub async fn current(&self) -> Result<User, String> {
        let Some(tokens) = &self.tokens else { return Ok(self.written()) };
        let token = tokens.current().await?;
        Ok(User { name: self.written().name.or(Some(token.user)), password: Some(token.text) })
    }

    fn can_change(&self) -> bool {
        self.tokens.is_some() || self.url.is_in_file() || self.given.password.as_ref().is_some_and(Secret::is_in_file)
    }

    /// `user` is who the connection has logged in as.
    pub fn keep(&self, connection: MultiplexedConnection, address: &Address, user: User) -> Connection {
        let renew = || Task::spawn(self.clone().renew(Connection::new(address, connection.clone()), user));
        Connection { _renewal: self.can_change().then(renew), ..Connection::new(address, connection) }
    }

    /// Redis keeps the old login when it refuses a new one, so deletes go on while this tries again.
    async fn renew(self, connection: Connection, mut user: User) {
        let mut trouble =
            Trouble::new("Redis refuses the new login; the old one stands", "Redis has taken the new login");
        loop {
            tokio::time::sleep(CHECK_INTERVAL).await;
            let Some(new) = self.current().await.ok().filter(|new| *new != user) else { continue };
            // If it isn't answered, whoever uses the connection finds that out too.
            let Ok(reply) = connection.ask(redis::cmd("AUTH").arg(&new.name).arg(&new.password)).await else {
                continue;
            };
            let refusal = Error::check(&connection.address, "AUTH", &reply).err();
            trouble.report(refusal.as_ref());
            if refusal.is_none() {
                user = new;
            }
        }
    }
}

/// A part of a URL, unless it is empty.
pub fn decode(text: &str) -> Option<String> {
    (!text.is_empty()).then(|| percent_decode_str(text).decode_utf8_lossy().into_owned())
}
