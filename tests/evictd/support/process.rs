//! Child processes, ports and folders, none of which outlives the tests.

use std::fs::{self, File};
use std::net::TcpListener;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

use super::eventually;

/// Every child joins one process group. A shell outside it waits for our end of a pipe to close, which happens even
/// on `kill -9`, and then ends the group and removes the folder.
struct Reaper {
    group: i32,
    root: PathBuf,
    _pipes: [Child; 2],
}

static REAPER: LazyLock<Reaper> = LazyLock::new(|| {
    let root = tempfile::Builder::new().prefix("evictd-test-").tempdir().unwrap().keep();
    let waiting_shell = |script: &str| {
        let mut shell = Command::new("sh");
        shell.args(["-c", script]).arg(&root).process_group(0);
        shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap()
    };
    let leader = waiting_shell("read _");
    let reaper = waiting_shell(&format!(r#"read _; kill -s KILL -- -{}; sleep 1; rm -rf "$0""#, leader.id()));
    Reaper { group: leader.id() as i32, root, _pipes: [leader, reaper] }
});

/// A name that no other test has.
pub fn unique(stem: &str) -> String {
    static NEXT: AtomicU32 = AtomicU32::new(0);
    format!("{stem}-{:04}", NEXT.fetch_add(1, Ordering::Relaxed))
}

/// A new, empty folder.
pub fn folder() -> PathBuf {
    let path = REAPER.root.join(unique("folder"));
    fs::create_dir(&path).unwrap();
    path
}

/// A port that stays ours while its server is down: it is below the range that outgoing connections draw from, in a
/// block that other test runs leave alone because we listen on its first port.
pub fn free_port() -> u16 {
    const BLOCK: u16 = 100;
    static SPARE: Mutex<Vec<u16>> = Mutex::new(Vec::new());
    let listen = |port: u16| TcpListener::bind(("127.0.0.1", port)).ok();
    let mut spare = SPARE.lock().unwrap();
    loop {
        if let Some(port) = spare.pop() {
            return port;
        }
        let first = BLOCK * fastrand::u16(120..320);
        if let Some(claim) = listen(first) {
            std::mem::forget(claim);
            // Probing by connecting, since a listener of ours could linger in a child that another thread is forking.
            spare.extend(
                (first + 1..first + BLOCK).filter(|&port| std::net::TcpStream::connect(("127.0.0.1", port)).is_err()),
            );
        }
    }
}

/// Runs a short command and returns what it printed.
#[track_caller]
pub fn run_to_success(command: &mut Command) -> String {
    let output = command.process_group(REAPER.group).output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    let stdout = String::from_utf8_lossy(&output.stdout).into_owned();
    assert!(output.status.success(), "{command:?} failed:\n{stdout}{}", String::from_utf8_lossy(&output.stderr));
    stdout
}

/// A child that is killed when dropped, and shows the end of its log if the test is failing.
pub struct Process {
    command: Mutex<Command>,
    child: Mutex<Child>,
    output: PathBuf,
}

impl Process {
    pub fn start(command: Command) -> Self {
        Self::start_with_input(command, b"")
    }

    pub fn start_with_input(mut command: Command, input: &[u8]) -> Self {
        let output = folder();
        fs::write(output.join("stdin"), input).unwrap();
        command.process_group(REAPER.group).stdin(File::open(output.join("stdin")).unwrap());
        command.stdout(File::create(output.join("stdout")).unwrap());
        command.stderr(File::create(output.join("stderr")).unwrap());
        let child = spawn(&mut command);
        Self { command: Mutex::new(command), child: Mutex::new(child), output }
    }

    /// `kill -9`.
    pub fn kill(&self) {
        let mut child = self.child();
        child.kill().unwrap();
        child.wait().unwrap();
    }

    /// Kills it if it still runs, and runs the same command again.
    pub fn restart(&self) {
        self.kill();
        *self.child() = spawn(&mut self.command.lock().unwrap());
    }

    /// Sends `TERM`, `STOP`, `CONT` and so on.
    pub fn signal(&self, name: &str) {
        assert!(self.is_running(), "can't send {name} to a process that has ended");
        run_to_success(Command::new("sh").args(["-c", &format!("kill -s {name} {}", self.child().id())]));
    }

    pub fn is_running(&self) -> bool {
        self.child().try_wait().unwrap().is_none()
    }

    #[track_caller]
    pub fn wait(&self) -> ExitStatus {
        eventually("the process exits", || self.child().try_wait().unwrap().ok_or("it still runs"))
    }

    pub fn resident_mib(&self) -> u64 {
        let kib = run_to_success(Command::new("ps").args(["-o", "rss=", "-p", &self.child().id().to_string()]));
        kib.trim().parse::<u64>().unwrap() / 1024
    }

    pub fn stdout(&self) -> String {
        read_lossy(&self.output.join("stdout"))
    }

    pub fn stderr(&self) -> String {
        read_lossy(&self.output.join("stderr"))
    }

    fn child(&self) -> MutexGuard<'_, Child> {
        self.child.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
        if std::thread::panicking() {
            let log = self.stdout() + &self.stderr();
            let lines: Vec<&str> = log.lines().collect();
            let program = self.command.get_mut().unwrap_or_else(PoisonError::into_inner).get_program();
            let shown = if program == env!("CARGO_BIN_EXE_evictd") { 40 } else { 8 };
            eprintln!("--- {}\n{}", program.display(), lines[lines.len().saturating_sub(shown)..].join("\n"));
        }
    }
}

fn spawn(command: &mut Command) -> Child {
    command.spawn().unwrap_or_else(|error| panic!("can't start {:?}: {error}", command.get_program()))
}

fn read_lossy(path: &Path) -> String {
    String::from_utf8_lossy(&fs::read(path).unwrap()).into_owned()
}
