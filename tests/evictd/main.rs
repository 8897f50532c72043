//! Black-box tests: the `evictd` binary against real Kafka and real Redis, a file per promise or command.
//!
//! `support` starts the servers on free loopback ports and stops them however a test ends. `REDIS_SERVER` picks the
//! Redis binary.

mod support;
