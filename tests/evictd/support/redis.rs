use std::fs;
use std::ops::Deref;
use std::process::Command;

use super::{Cache, Node, Process, folder, free_port, wait_until};

/// One `redis-server`. It saves only when told to, so a restart goes back to the last `SAVE`, or to nothing.
pub struct Redis {
    pub node: Node,
    pub process: Process,
}

impl Redis {
    pub fn start() -> Self {
        Self::start_with("")
    }

    /// With more lines of `redis.conf`.
    pub fn start_with(settings: &str) -> Self {
        let defaults = "save \"\"\nenable-debug-command yes\nrepl-diskless-sync-delay 0";
        Self::launch(&format!("{defaults}\n{settings}"), &[])
    }

    pub fn replica_of(primary: Node) -> Self {
        let replica = Self::start();
        replica.run(&format!("REPLICAOF 127.0.0.1 {}", primary.port));
        replica.wait_in_step_with(primary);
        replica
    }

    pub(super) fn launch(settings: &str, arguments: &[&str]) -> Self {
        let (port, home) = (free_port(), folder());
        fs::write(home.join("redis.conf"), format!("bind 127.0.0.1\nport {port}\n{settings}\n")).unwrap();
        let mut command = Command::new(std::env::var_os("REDIS_SERVER").unwrap_or("redis-server".into()));
        command.arg(home.join("redis.conf")).args(arguments).current_dir(home);
        let redis = Self { node: Node { port }, process: Process::start(command) };
        redis.wait_up();
        redis
    }

    pub fn kill(&self) {
        self.process.kill();
    }

    pub fn restart(&self) {
        self.process.restart();
        self.wait_up();
    }

    fn wait_up(&self) {
        wait_until("Redis is up", || {
            assert!(self.process.is_running(), "Redis ended:\n{}{}", self.process.stdout(), self.process.stderr());
            self.try_query::<()>(&["PING"]).is_ok()
        });
    }
}

impl Deref for Redis {
    type Target = Node;

    fn deref(&self) -> &Node {
        &self.node
    }
}

impl Cache for Redis {
    fn url(&self) -> String {
        format!("redis://127.0.0.1:{}", self.port)
    }

    fn primaries(&self) -> Vec<Node> {
        vec![self.node]
    }
}
