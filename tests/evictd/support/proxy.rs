use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::thread;

/// A TCP proxy that can go silent, like a firewall that has forgotten its connections.
pub struct Proxy {
    pub port: u16,
    state: Arc<State>,
}

#[derive(Default)]
struct State {
    /// Rises at each change, so that it is odd during a silence. A connection works only in the even era it began in.
    era: AtomicUsize,
    swallowed: AtomicUsize,
    closed: AtomicBool,
}

impl Proxy {
    pub fn to(target: u16) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let proxy = Self { port: listener.local_addr().unwrap().port(), state: Arc::default() };
        let state = proxy.state.clone();
        thread::spawn(move || {
            for client in listener.incoming().flatten().take_while(|_| !state.closed.load(SeqCst)) {
                let Ok(server) = TcpStream::connect(("127.0.0.1", target)) else { continue };
                let era = state.era.load(SeqCst);
                for (from, to) in [(client.try_clone().unwrap(), server.try_clone().unwrap()), (server, client)] {
                    let state = state.clone();
                    thread::spawn(move || state.relay(era, from, to));
                }
            }
        });
        proxy
    }

    /// From now on every connection stays open and carries nothing.
    pub fn go_silent(&self) {
        self.state.era.fetch_or(1, SeqCst);
    }

    /// New connections work again. The old ones stay silent for good.
    pub fn accept_again(&self) {
        self.go_silent();
        self.state.era.fetch_add(1, SeqCst);
    }

    /// How many bytes were lost to silence.
    pub fn swallowed(&self) -> usize {
        self.state.swallowed.load(SeqCst)
    }
}

impl State {
    fn relay(&self, era: usize, mut from: TcpStream, mut to: TcpStream) {
        let works = || era.is_multiple_of(2) && self.era.load(SeqCst) == era;
        let _ = to.set_nodelay(true);
        let mut buffer = [0; 16 * 1024];
        while let Ok(length @ 1..) = from.read(&mut buffer) {
            if !works() {
                self.swallowed.fetch_add(length, SeqCst);
            } else if to.write_all(&buffer[..length]).is_err() {
                break;
            }
        }
        if works() {
            let _ = to.shutdown(Shutdown::Both);
        }
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.state.closed.store(true, SeqCst);
        let _wakes_the_listener = TcpStream::connect(("127.0.0.1", self.port));
    }
}
