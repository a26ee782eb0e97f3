//! Credentials and TLS. The keys are made afresh for each run.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use async_nats::rustls::crypto::CryptoProvider;
use aws_lc_rs::signature::{Ed25519KeyPair, KeyPair};
use overspill::cluster::{Manager, NatsOptions, State};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::server::*;

fn join(nats: NatsOptions) -> Result<(), String> {
    let manager = Manager::builder(&nats, partitions(1)).settings(settings()).build().unwrap();
    manager.start().map_err(|error| format!("{error:?} {manager:?}"))
}

#[test]
fn a_password_or_token_lets_in_and_is_never_shown() {
    let server = Server::with_config("authorization { user: app, password: right-secret }");
    join(server.nats().user_and_password("app", "right-secret")).unwrap();
    let wrong = server.nats().user_and_password("app", "wrong-secret");
    let shown = format!("{wrong:?} {}", join(wrong.clone()).unwrap_err());
    assert!(shown.contains("authorization") && !shown.contains("secret"), "{shown}");

    let in_url = NatsOptions::new(server.url().replace("//", "//app:right-secret@"));
    let shown = format!("{in_url:?} {}", join(in_url.clone()).unwrap_err());
    assert!(shown.contains("give them separately") && !shown.contains("secret"), "{shown}");

    let server = Server::with_config("authorization { token: right-secret }");
    join(server.nats().token("right-secret")).unwrap();
    assert!(join(server.nats()).unwrap_err().contains("authorization"));
}

/// `NAME.pem` and `NAME.key` for the authorities `ca` and `stranger`, and for `leaf`, which `ca` has signed.
struct Certificates(TempDir);

impl Certificates {
    fn new() -> Self {
        let dir = TempDir::new().unwrap();
        let leaf = "-CA ca.pem -CAkey ca.key -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE";
        for (name, more) in [("ca", ""), ("stranger", ""), ("leaf", leaf)] {
            let key = "-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes";
            let arguments = format!("req -x509 {key} -subj /CN={name} -keyout {name}.key -out {name}.pem {more}");
            let output = Command::new("openssl").args(arguments.split_whitespace()).current_dir(&dir).output().unwrap();
            assert!(output.status.success(), "{output:?}");
        }
        Self(dir)
    }

    fn paths<const N: usize>(&self, names: [&str; N]) -> [PathBuf; N] {
        names.map(|name| self.0.path().join(name))
    }

    /// The settings of a server that presents `leaf`, and lets in the clients that `ca` has signed for.
    fn server_config(&self) -> String {
        let [ca, cert, key] = self.paths(["ca.pem", "leaf.pem", "leaf.key"]);
        format!("tls {{ cert_file: {cert:?}, key_file: {key:?}, ca_file: {ca:?}, verify: true, timeout: 60 }}")
    }
}

#[test]
fn tls_checks_the_server_and_presents_a_certificate() {
    let files = Certificates::new();
    let [ca, stranger, cert, key] = files.paths(["ca.pem", "stranger.pem", "leaf.pem", "leaf.key"]);
    let server = Server::with_config(&files.server_config());
    join(server.nats().tls_ca(&ca).tls_certificate(&cert, &key)).unwrap();
    assert!(join(server.nats().tls_ca(stranger).tls_certificate(&cert, &key)).unwrap_err().contains("certificate"));
    assert!(join(server.nats().tls_ca(&ca)).is_err());
    assert!(join(server.nats().tls_ca("missing.pem")).unwrap_err().contains("missing.pem"));
    assert!(join(server.nats().tls_ca(&key)).unwrap_err().contains("leaf.key holds no certificate"));
    assert!(join(server.nats().tls_certificate(&ca, &key)).unwrap_err().contains("ca.pem with the key in"));

    let plain = Server::start();
    assert!(join(plain.nats().tls_ca(&ca)).is_err(), "TLS must not fall back to plain text");
    let one_asks = NatsOptions::new(format!("{},{}", plain.url(), plain.url().replace("nats:", "tls:")));
    assert!(join(one_asks).is_err(), "one tls:// URL must require TLS of every server");
}

/// Asking rustls for its default provider installs one if the build has one, and panics if the build has two.
#[test]
fn tls_never_asks_rustls_to_choose_a_provider() {
    let files = Certificates::new();
    let [ca, cert, key] = files.paths(["ca.pem", "leaf.pem", "leaf.key"]);
    let server = Server::with_config(&files.server_config());
    join(server.nats().tls_ca(ca).tls_certificate(cert, key)).unwrap();
    // Here only the server asks for TLS, and the system does not know its authority.
    let refused = join(server.nats()).unwrap_err();
    assert!(refused.contains("certificate"), "{refused}");
    assert!(CryptoProvider::get_default().is_none());
}

#[test]
fn a_new_connection_uses_certificates_that_were_replaced() {
    let files = Certificates::new();
    let [ca, cert, key] = files.paths(["ca.pem", "leaf.pem", "leaf.key"]);
    let mut server = Server::with_config(&files.server_config());
    let nats = server.nats().tls_ca(ca).tls_certificate(cert, key);
    let managers = start_all([Manager::builder(&nats, partitions(1)).settings(settings())]);
    server.kill();
    assert!(managers[0].wait_for_state(State::Degraded, PATIENCE));

    let (renewed, names) = (Certificates::new(), ["ca.pem", "leaf.pem", "leaf.key"]);
    for (new, old) in renewed.paths(names).into_iter().zip(files.paths(names)) {
        fs::copy(new, old).unwrap();
    }
    server.revive();
    assert!(managers[0].wait_for_state(State::Stable, PATIENCE));
}

/// Unpadded base 32 or base 64.
fn encode(bytes: &[u8], alphabet: &[u8]) -> String {
    let width = alphabet.len().ilog2() as usize;
    let bit = |at: usize| bytes.get(at / 8).map_or(0, |byte| usize::from(byte >> (7 - at % 8) & 1));
    let digit = |start: usize| alphabet[(start..start + width).fold(0, |digit, at| digit << 1 | bit(at))] as char;
    (0..bytes.len() * 8).step_by(width).map(digit).collect()
}

struct Nkey {
    pair: Ed25519KeyPair,
    public: String,
    seed: String,
}

impl Nkey {
    /// `role` is the first letter of the public key: O, A or U.
    fn new(role: u8) -> Self {
        let text = |prefix: &[u8], key: &[u8]| {
            let bytes = [prefix, key].concat();
            let shift = |crc: u16, _| if crc & 0x8000 == 0 { crc << 1 } else { crc << 1 ^ 0x1021 };
            let crc = bytes.iter().fold(0, |crc, &byte| (0..8).fold(crc ^ u16::from(byte) << 8, shift));
            encode(&[&bytes[..], &crc.to_le_bytes()].concat(), b"ABCDEFGHIJKLMNOPQRSTUVWXYZ234567")
        };
        let (seed, role) = ([(); 32].map(|()| fastrand::u8(..)), (role - b'A') << 3);
        let pair = Ed25519KeyPair::from_seed_unchecked(&seed).unwrap();
        let public = text(&[role], pair.public_key().as_ref());
        Self { pair, public, seed: text(&[(b'S' - b'A') << 3 | role >> 5, role << 3], &seed) }
    }

    fn issue(&self, subject: &Self, mut nats: Value) -> String {
        let base64 = |bytes: &[u8]| encode(bytes, b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_");
        nats["version"] = 2.into();
        let claims = json!({ "iss": self.public, "sub": subject.public, "nats": nats }).to_string();
        let signed = [br#"{"typ":"JWT","alg":"ed25519-nkey"}"#, claims.as_bytes()].map(base64).join(".");
        format!("{signed}.{}", base64(self.pair.sign(signed.as_bytes()).as_ref()))
    }
}

#[test]
fn an_nkey_or_a_credentials_file_lets_in() {
    let [operator, system, account, user] = [b'O', b'A', b'A', b'U'].map(Nkey::new);
    let server = Server::with_config(&format!("authorization {{ users: [{{ nkey: {} }}] }}", user.public));
    join(server.nats().nkey(&user.seed)).unwrap();

    let limits = json!({ "subs": -1, "data": -1, "payload": -1, "conn": -1, "disk_storage": -1, "streams": -1 });
    let server = Server::with_config(&format!(
        "operator: {}\nsystem_account: {1}\nresolver: MEMORY\nresolver_preload {{ {1}: {2:?}, {3}: {4:?} }}",
        operator.issue(&operator, json!({ "type": "operator" })),
        system.public,
        operator.issue(&system, json!({ "type": "account" })),
        account.public,
        operator.issue(&account, json!({ "type": "account", "limits": limits })),
    ));
    let jwt = account.issue(&user, json!({ "type": "user", "subs": -1, "data": -1, "payload": -1 }));
    let block = |name: &str, text: &str| format!("-----BEGIN {name}-----\n{text}\n------END {name}------\n\n");
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, block("NATS USER JWT", &jwt) + &block("USER NKEY SEED", &user.seed)).unwrap();
    join(server.nats().credentials_file(file.path())).unwrap();
    assert!(join(server.nats().credentials_file("missing.creds")).unwrap_err().contains("missing.creds"));
}
