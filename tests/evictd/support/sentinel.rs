use std::collections::HashMap;

use super::{Cache, Node, Redis, wait_until};

const NAME: &str = "cache";

/// A primary, its replica, and a sentinel that fails over only when told to, so that a loaded machine can't cause it.
pub struct Sentinel {
    pub sentinel: Redis,
    servers: [Redis; 2],
}

impl Sentinel {
    pub fn start() -> Self {
        let primary = Redis::start();
        let replica = Redis::replica_of(primary.node);
        let settings = format!(
            "sentinel monitor {NAME} 127.0.0.1 {} 2
            sentinel down-after-milliseconds {NAME} 10000
            sentinel failover-timeout {NAME} 10000",
            primary.port
        );
        let sentinel = Redis::launch(&settings, &["--sentinel"]);
        sentinel.run("SENTINEL DEBUG info-period 200 publish-period 200");
        Self { sentinel, servers: [primary, replica] }
    }

    pub fn primary(&self) -> &Redis {
        let (_, port): (String, u16) = self.sentinel.query(&format!("SENTINEL GET-MASTER-ADDR-BY-NAME {NAME}"));
        self.servers.iter().find(|server| server.port == port).unwrap()
    }

    pub fn replica(&self) -> &Redis {
        let primary = self.primary().node;
        self.servers.iter().find(|server| server.node != primary).unwrap()
    }

    /// Promotes the replica, whether or not the primary lives and whatever the replica has missed.
    pub fn fail_over(&self) {
        let replica = self.replica().node;
        // Sentinel may accept the order and then abandon it, and refuses another while one is under way.
        wait_until("the replica is the primary", || {
            let state: HashMap<String, String> = self.sentinel.query(&format!("SENTINEL MASTER {NAME}"));
            if !state["flags"].contains("failover_in_progress") && state["port"] != replica.port.to_string() {
                self.sentinel.try_query::<()>(&["SENTINEL", "FAILOVER", NAME]).ok();
            }
            self.primary().node == replica
        });
        replica.resume_replicating();
    }
}

impl Cache for Sentinel {
    fn url(&self) -> String {
        format!("redis+sentinel://127.0.0.1:{}/{NAME}", self.sentinel.port)
    }

    fn primaries(&self) -> Vec<Node> {
        vec![self.primary().node]
    }
}
