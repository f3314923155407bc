//! A TCP relay in front of a database, which spoils one statement.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use super::server::Db;

/// The statement that commits a split.
pub const SPLIT_COMMIT: &str = "SELECT 1; COMMIT";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    /// It is never passed on, as if the client froze with its locks held.
    Withhold,
    /// It is passed on, but the connection is cut in place of the reply.
    CutReply,
    /// From then on the client hears nothing on that connection, not even that it has closed.
    Silence { is_delivered: bool },
}

/// A URI that leads to the database through a relay, and whether the fault has happened.
/// It happens once, to the first statement that holds `words`.
pub fn relay(db: &Db, words: &'static str, fault: Fault) -> (String, Arc<AtomicBool>) {
    let uri = db.uri();
    let server = uri.split(['@', '/']).nth(3).unwrap().to_owned();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let relayed = uri.replace(&server, &listener.local_addr().unwrap().to_string()) + "?sslmode=disable";
    let struck = Arc::new(AtomicBool::new(false));
    let once = struck.clone();
    std::thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let (upstream, once) = (TcpStream::connect(&server).unwrap(), once.clone());
            let (from_server, to_client) = (upstream.try_clone().unwrap(), client.try_clone().unwrap());
            let is_spoiled = Arc::new(AtomicBool::new(false));
            let spoils = is_spoiled.clone();
            pump(client, upstream, move |bytes| {
                let is_meant = bytes.windows(words.len()).any(|window| window == words.as_bytes());
                let strikes = is_meant && !once.swap(true, SeqCst);
                spoils.fetch_or(strikes, SeqCst);
                match fault {
                    _ if bytes.is_empty() => Step::Close,
                    Fault::Withhold | Fault::Silence { is_delivered: false } if strikes => Step::Drop,
                    _ => Step::Pass,
                }
            });
            pump(from_server, to_client, move |bytes| match fault {
                Fault::Silence { .. } if is_spoiled.load(SeqCst) => Step::Drop,
                _ if bytes.is_empty() || is_spoiled.load(SeqCst) => Step::Close,
                _ => Step::Pass,
            });
        }
    });
    (relayed, struck)
}

#[derive(PartialEq)]
enum Step {
    Pass,
    Drop,
    Close,
}

/// Copies on a thread. `judge` gets each chunk, and an empty one at the end.
fn pump(mut from: TcpStream, mut to: TcpStream, mut judge: impl FnMut(&[u8]) -> Step + Send + 'static) {
    std::thread::spawn(move || {
        let mut buffer = [0; 16_384];
        let _ = to.set_nodelay(true);
        loop {
            let length = from.read(&mut buffer).unwrap_or(0);
            let step = judge(&buffer[..length]);
            if step == Step::Close || step == Step::Pass && to.write_all(&buffer[..length]).is_err() {
                return drop(to.shutdown(Shutdown::Write));
            } else if length == 0 {
                return;
            }
        }
    });
}
