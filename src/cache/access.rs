//! Where Redis is, and how to open a connection to one of its servers.

use std::fmt;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use redis::io::AsyncDNSResolver;
use redis::io::tcp::TcpSettings;
use redis::{
    AsyncConnectionConfig, Client, ClientTlsConfig, ConnectionAddr, IntoConnectionInfo, ProtocolVersion,
    RedisConnectionInfo, RedisFuture, RedisResult, TlsCertificates,
};
use schemars::JsonSchema;
use serde::Deserialize;

use super::login::{Login, decode};
use super::{Address, Connection, Credentials, Error};
use crate::cloud::{AwsCache, Service, Tokens};
use crate::secret::Secret;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
/// A connection that has been silent for this long is given up.
const RESPONSE_TIMEOUT: Duration = Duration::from_secs(5);
const URL_FORMS: &str = "redis://host:6379/0, rediss://host:6379 or redis+sentinel://h1:26379,h2:26379/name";
const IN_THE_CLEAR: &str = "its tokens would cross the network in the clear; start redis.url with rediss://";
const ARN_FORMS: &str = "aws-iam needs redis.aws_arn, like arn:aws:elasticache:REGION:ACCOUNT:replicationgroup:NAME, \
    arn:aws:elasticache:REGION:ACCOUNT:serverlesscache:NAME or arn:aws:memorydb:REGION:ACCOUNT:cluster/NAME";

/// How to log in.
#[derive(Clone, Copy, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Auth {
    /// With the password, if there is one.
    #[default]
    Password,
    /// To ElastiCache or MemoryDB, with the AWS credentials that the process has.
    AwsIam,
    /// To Azure's Redis, with the Microsoft Entra identity that the process has.
    AzureEntra,
}

/// PEM text.
#[derive(Clone, Default)]
pub struct Tls {
    pub ca: Option<Secret>,
    /// A certificate and its key.
    pub identity: Option<(Secret, Secret)>,
}

#[derive(Clone)]
pub struct Access {
    /// Sentinels, if there is a `sentinel_name`.
    pub(super) seeds: Vec<Address>,
    pub(super) sentinel_name: Option<String>,
    database: i64,
    login: Login,
    sentinel_login: Login,
    tls: Option<Tls>,
    /// Whether the last server that was known by its IP address had a certificate for a seed's name instead.
    goes_by_name: Arc<AtomicBool>,
}

impl Access {
    /// Credentials given beside the URL beat those in it. No error quotes the URL, which may hold a password.
    pub fn new(url: &Secret, given: Credentials, sentinel_credentials: Credentials, tls: Tls) -> Result<Self, String> {
        let (login, url) = (Login { given, url: url.clone(), tokens: None }, url.current());
        let malformed = |what: &str| format!("{what}; write it like {URL_FORMS}");
        let (scheme, rest) = url.trim().split_once("://").ok_or_else(|| malformed("the URL has no scheme"))?;
        let (secure, sentinel) = match scheme.to_ascii_lowercase().as_str() {
            "redis" | "valkey" => (false, false),
            "rediss" | "valkeys" => (true, false),
            "redis+sentinel" => (false, true),
            "rediss+sentinel" => (true, true),
            _ => return Err(malformed("the URL's scheme is unknown")),
        };
        if !secure && (tls.ca.is_some() || tls.identity.is_some()) {
            return Err("certificates are set, but the URL doesn't ask for TLS; start it with rediss".into());
        }
        let mut path = rest.rsplit_once('@').map_or(rest, |(_, rest)| rest).split('/');
        let hosts = path.next().unwrap_or_default().split(',');
        let seeds = hosts.map(|host| seed(host, if sentinel { 26379 } else { 6379 })).collect::<Option<_>>();
        let seeds = seeds.ok_or_else(|| malformed("a host or port in the URL isn't valid"))?;
        let name = || path.next().and_then(decode).ok_or_else(|| malformed("the URL names no Sentinel primary"));
        let sentinel_name = sentinel.then(name).transpose()?;
        let database = path.next().filter(|number| !number.is_empty()).map_or(Ok(0), str::parse::<u16>);
        let database = database.map_err(|_| malformed("the URL's database isn't a number"))?.into();
        let (sentinel_login, tls) = (Login { given: sentinel_credentials, ..Login::default() }, secure.then_some(tls));
        let access = Self { seeds, sentinel_name, database, login, sentinel_login, tls, goes_by_name: Arc::default() };
        let first = access.client(&access.seeds[0], RedisConnectionInfo::default());
        first.map_err(|error| format!("the TLS certificates can't be used: {error}"))?;
        Ok(access)
    }

    pub fn with_auth(mut self, auth: Auth, aws_arn: Option<&str>) -> Result<Self, String> {
        let user = self.login.written();
        let service = match auth {
            Auth::Password => return Ok(self),
            Auth::AwsIam => Service::AwsCache {
                cache: aws_arn.and_then(AwsCache::from_arn).ok_or(ARN_FORMS)?,
                user: user.name.ok_or("aws-iam needs redis.username, the cache's IAM user")?,
            },
            Auth::AzureEntra => Service::AzureRedis,
        };
        if user.password.is_some_and(|password| !password.is_empty()) {
            return Err("it logs in with tokens, but a password is set too; take that out".into());
        }
        if self.seeds.iter().any(|seed| self.is_in_the_clear(seed)) {
            return Err(IN_THE_CLEAR.into());
        }
        self.login.tokens = Some(Tokens::new(service)?);
        Ok(self)
    }

    /// A tunnel on loopback needs no TLS.
    fn is_in_the_clear(&self, Address { host, .. }: &Address) -> bool {
        self.tls.is_none() && host != "localhost" && !host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
    }

    pub async fn connect(&self, address: &Address) -> Result<Connection, Error> {
        self.open(address, &self.login, RedisConnectionInfo::default().set_db(self.database), timeouts()).await
    }

    pub(super) async fn connect_to_sentinel(&self, address: &Address) -> Result<Connection, Error> {
        self.open(address, &self.sentinel_login, RedisConnectionInfo::default(), timeouts()).await
    }

    /// A RESP3 connection. `on_push` runs before any later reply is delivered.
    pub(super) async fn connect_for_pushes(
        &self,
        address: &Address,
        on_push: impl redis::aio::AsyncPushSender,
    ) -> Result<Connection, Error> {
        let info = RedisConnectionInfo::default().set_db(self.database).set_protocol(ProtocolVersion::RESP3);
        self.open(address, &self.login, info, timeouts().set_push_sender(on_push)).await
    }

    async fn open(
        &self,
        address: &Address,
        login: &Login,
        mut info: RedisConnectionInfo,
        mut config: AsyncConnectionConfig,
    ) -> Result<Connection, Error> {
        // A cluster or a Sentinel behind a tunnel may name a server that isn't.
        if login.tokens.is_some() && self.is_in_the_clear(address) {
            return Err(Error::at(address, IN_THE_CLEAR));
        }
        let user = login.current().await.map_err(|cause| Error::at(address, cause))?;
        info = user.name.iter().fold(info.set_skip_set_lib_name(), |info, name| info.set_username(name));
        info = user.password.iter().fold(info, |info, password| info.set_password(password));
        if let Ok(ip) = address.host.parse() {
            config = config.set_dns_resolver(Pinned(ip));
        }
        let mut mismatches = Vec::new();
        for name in self.certificate_names(address) {
            let client = self.client(&address.beside(name, address.port), info.clone());
            let client = client.map_err(|error| Error::at(address, error))?;
            match client.get_multiplexed_async_connection_with_config(&config).await {
                Ok(connection) => {
                    if !mismatches.is_empty() {
                        self.goes_by_name.store(name != address.host, Ordering::Relaxed);
                    }
                    return Ok(login.keep(connection, address, user));
                }
                Err(error) if error.to_string().contains("not valid for name") => mismatches.push(error.to_string()),
                Err(error) => return Err(Error::at(address, error)),
            }
        }
        Err(Error::at(address, mismatches.join("; ")))
    }

    /// What the server's certificate may be for, likeliest first. A managed cluster announces IP addresses, while its
    /// certificate has only the name that its users are given.
    fn certificate_names<'a>(&'a self, address: &'a Address) -> Vec<&'a str> {
        let mut names = vec![address.host.as_str()];
        if self.tls.is_some() && address.is_ip() {
            names.extend(self.seeds.iter().filter(|seed| !seed.is_ip()).map(|seed| seed.host.as_str()));
            names.rotate_left(self.goes_by_name.load(Ordering::Relaxed).into());
        }
        names
    }

    fn client(&self, address: &Address, login: RedisConnectionInfo) -> RedisResult<Client> {
        let Address { host, port } = address.clone();
        let target = match self.tls {
            Some(_) => ConnectionAddr::TcpTls { host, port, insecure: false, tls_params: None },
            None => ConnectionAddr::Tcp(host, port),
        };
        let tcp = TcpSettings::default().set_nodelay(true);
        let info = target.into_connection_info()?.set_redis_settings(login).set_tcp_settings(tcp);
        let Some(Tls { ca, identity }) = self.tls.clone() else { return Client::open(info) };
        let client_tls = identity.map(|(cert, key)| ClientTlsConfig {
            client_cert: cert.current().into(),
            client_key: key.current().into(),
        });
        Client::build_with_tls(info, TlsCertificates { client_tls, root_cert: ca.map(|ca| ca.current().into()) })
    }
}

/// Leads every name to one IP address.
struct Pinned(IpAddr);

impl AsyncDNSResolver for Pinned {
    fn resolve<'a, 'b: 'a>(
        &'a self,
        _: &'b str,
        port: u16,
    ) -> RedisFuture<'a, Box<dyn Iterator<Item = SocketAddr> + Send + 'a>> {
        Box::pin(async move { Ok(Box::new(std::iter::once(SocketAddr::new(self.0, port))) as Box<_>) })
    }
}

/// The servers named, with no credentials.
impl fmt::Display for Access {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let seeds: Vec<_> = self.seeds.iter().map(Address::to_string).collect();
        write!(f, "{}/", seeds.join(","))?;
        self.sentinel_name.iter().try_for_each(|name| write!(f, "{name}/"))?;
        write!(f, "{}", self.database)
    }
}

fn seed(text: &str, default_port: u16) -> Option<Address> {
    let url = url::Url::parse(&format!("redis://{text}")).ok()?;
    let host = url.host_str().filter(|host| !host.is_empty() && url.query().or(url.fragment()).is_none())?;
    Some(Address { host: host.trim_matches(['[', ']']).to_owned(), port: url.port().unwrap_or(default_port) })
}

fn timeouts() -> AsyncConnectionConfig {
    AsyncConnectionConfig::new()
        .set_connection_timeout(Some(CONNECT_TIMEOUT))
        .set_response_timeout(Some(RESPONSE_TIMEOUT))
        // No sender ever waits for a place, so pipelines go out in the order in which they were sent.
        .set_pipeline_buffer_size(u32::MAX as usize)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn access(url: &str) -> Result<Access, String> {
        Access::new(&url.to_owned().into(), Credentials::default(), Credentials::default(), Tls::default())
    }

    #[test]
    fn reads_every_form_of_url() {
        for (url, shown) in [
            ("redis://cache", "cache:6379/0"),
            ("REDIS://[::1]:7000/3", "::1:7000/3"),
            ("redis+sentinel://a,b:5000/main/2", "a:26379,b:5000/main/2"),
        ] {
            assert_eq!(access(url).unwrap().to_string(), shown);
        }
        for url in ["redis://app:p%40ss%3A%2F%23@cache/1", "redis://app:p@ss:/#@cache/1"] {
            assert_eq!(access(url).unwrap().login.written().password.as_deref(), Some("p@ss:/#"));
        }
    }

    #[test]
    fn without_tls_any_host_but_loopback_is_in_the_clear() {
        let is_in_the_clear =
            |url, host: &str| access(url).unwrap().is_in_the_clear(&Address { host: host.into(), port: 1 });
        let hosts = ["localhost", "127.0.0.1", "::1", "192.0.2.1", "node-2"];
        assert_eq!(hosts.map(|host| is_in_the_clear("redis://localhost", host)), [false, false, false, true, true]);
    }

    #[test]
    fn a_bad_url_is_refused_without_being_quoted() {
        for url in ["hunter2@a", "http://:hunter2@a", "redis://:hunter2", "redis://:hunter2@a/x", "redis+sentinel://a"]
        {
            assert!(!access(url).err().expect(url).contains("hunter2"));
        }
    }
}
