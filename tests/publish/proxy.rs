//! An HTTP proxy on loopback that fails chosen requests to a test's own server. This file needs only std.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Fate {
    Pass,
    /// Answered with an error. The server never sees it.
    Refuse,
    /// Carried out by the server, and then the connection is cut.
    LoseReply,
    /// Carried out by the server, and then only this many bytes of the reply follow until the client gives up.
    Stall(usize),
    /// Answered with this status and body. The server never sees it.
    Answer(u16, &'static str),
}

type Rule = Box<dyn FnMut(&str) -> Fate + Send>;

#[derive(Default)]
struct State {
    rule: Option<Rule>,
    requests: Vec<String>,
    reply_bytes: u64,
}

pub struct Proxy {
    address: SocketAddr,
    state: Arc<Mutex<State>>,
}

impl Proxy {
    pub fn start(server: SocketAddr) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let proxy = Self { address: listener.local_addr().unwrap(), state: Arc::default() };
        let state = proxy.state.clone();
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let state = state.clone();
                thread::spawn(move || relay(client, server, &state));
            }
        });
        proxy
    }

    pub fn endpoint(&self) -> String {
        format!("http://{}", self.address)
    }

    /// `rule` sees the first line of each request, such as `PUT /bucket/key HTTP/1.1`.
    pub fn set_rule(&self, rule: impl FnMut(&str) -> Fate + Send + 'static) {
        self.state.lock().unwrap().rule = Some(Box::new(rule));
    }

    /// The first lines of the requests since the last call, and the bytes of their replies.
    pub fn take_traffic(&self) -> (Vec<String>, u64) {
        let mut state = self.state.lock().unwrap();
        (std::mem::take(&mut state.requests), std::mem::take(&mut state.reply_bytes))
    }
}

/// Handles one request, and has the server close the connection after it.
fn relay(mut client: TcpStream, server: SocketAddr, state: &Mutex<State>) -> io::Result<()> {
    let (head, body) = read_request(&client)?;
    let Some(first_line) = head.first() else { return Ok(()) };
    let fate = {
        let mut state = state.lock().unwrap();
        state.requests.push(first_line.clone());
        state.rule.as_mut().map_or(Fate::Pass, |rule| rule(first_line))
    };
    match fate {
        Fate::Refuse => return answer(&client, 403, ""),
        Fate::Answer(status, body) => return answer(&client, status, body),
        _ => {}
    }
    let mut upstream = TcpStream::connect(server)?;
    upstream.write_all(format!("{}\r\nconnection: close\r\n\r\n", head.join("\r\n")).as_bytes())?;
    upstream.write_all(&body)?;
    let mut reply = Vec::new();
    upstream.read_to_end(&mut reply)?;
    state.lock().unwrap().reply_bytes += reply.len() as u64;
    match fate {
        Fate::Pass => client.write_all(&reply),
        Fate::Stall(bytes) => {
            client.write_all(&reply[..bytes.min(reply.len() - 1)])?;
            client.read(&mut [0]).map(drop)
        }
        _ => Ok(()),
    }
}

/// The lines of the head, and the body.
pub fn read_request(client: &TcpStream) -> io::Result<(Vec<String>, Vec<u8>)> {
    let mut reader = BufReader::new(client);
    let head: Vec<_> = reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let length = head.iter().find_map(|line| line.to_ascii_lowercase().strip_prefix("content-length: ")?.parse().ok());
    let mut body = vec![0; length.unwrap_or(0)];
    reader.read_exact(&mut body)?;
    Ok((head, body))
}

pub fn answer(mut client: &TcpStream, status: u16, body: &str) -> io::Result<()> {
    let head = format!("HTTP/1.1 {status} Answer\r\nconnection: close\r\ncontent-length: {}", body.len());
    client.write_all(format!("{head}\r\n\r\n{body}").as_bytes())
}
