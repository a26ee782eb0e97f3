//! A real MinIO server on loopback, with static keys. This file needs only std and tempfile.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;
use std::{env, fs, thread};

pub const ACCESS_KEY: &str = "overspill-tests";
pub const SECRET_KEY: &str = "overspill-tests-secret";
pub const BUCKET: &str = "results";

/// Ends the server and removes its folder when standard input closes, which happens even if the tests are killed.
const SUPERVISOR: &str = r#"
"$1" server --address "$2" --certs-dir "$3/certs" --quiet "$3/data" >"$3/log" 2>&1 </dev/null &
server=$!
read -r _
kill -9 $server
wait $server
rm -rf "$3"
"#;

pub struct Minio {
    pub address: SocketAddr,
    /// The server's own folder.
    pub folder: PathBuf,
    supervisor: Child,
    stores: AtomicU32,
}

impl Minio {
    /// One server for all the tests of this process.
    pub fn shared() -> &'static Self {
        static SHARED: OnceLock<Minio> = OnceLock::new();
        SHARED.get_or_init(Self::start)
    }

    pub fn start() -> Self {
        let program = program();
        let folder = tempfile::Builder::new().prefix("minio").tempdir().unwrap().keep();
        // A folder that is there at start-up is a bucket.
        fs::create_dir_all(folder.join("data").join(BUCKET)).unwrap();
        let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
        let supervisor = Command::new("/bin/sh")
            .args(["-c", SUPERVISOR, "sh"])
            .args([&program, Path::new(&address.to_string()), &folder])
            .envs([("MINIO_ROOT_USER", ACCESS_KEY), ("MINIO_ROOT_PASSWORD", SECRET_KEY)])
            .envs([("MINIO_UPDATE", "off"), ("MINIO_BROWSER", "off"), ("MINIO_CALLHOME_ENABLE", "off")])
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        let server = Self { address, folder, supervisor, stores: AtomicU32::new(0) };
        for _ in 0..600 {
            if server.is_ready().unwrap_or(false) {
                return server;
            }
            thread::sleep(Duration::from_millis(100));
        }
        panic!("MinIO did not start: {}", fs::read_to_string(server.folder.join("log")).unwrap_or_default());
    }

    pub fn endpoint(&self) -> String {
        format!("http://{}", self.address)
    }

    /// The URL of an empty store that nobody else is given.
    pub fn new_store(&self) -> String {
        format!("s3://{BUCKET}/store-{}", self.stores.fetch_add(1, Ordering::Relaxed))
    }

    fn is_ready(&self) -> std::io::Result<bool> {
        let mut connection = TcpStream::connect(self.address)?;
        connection.set_read_timeout(Some(Duration::from_secs(5)))?;
        connection.write_all(b"GET /minio/health/cluster HTTP/1.1\r\nHost: 127.0.0.1\r\n\r\n")?;
        let mut status = [0; 12];
        connection.read_exact(&mut status)?;
        Ok(status.ends_with(b"200"))
    }
}

impl Drop for Minio {
    fn drop(&mut self) {
        // Waiting closes the supervisor's standard input first.
        let _ = self.supervisor.wait();
    }
}

fn program() -> PathBuf {
    let variable = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let path = env::var_os("PATH").unwrap_or_default();
    let cache = variable("XDG_CACHE_HOME").or_else(|| Some(variable("HOME")?.join(".cache")));
    let mut candidates = (variable("OVERSPILL_MINIO").into_iter())
        .chain(env::split_paths(&path).map(|folder| folder.join("minio")))
        .chain(cache.map(|cache| cache.join("overspill/minio/bin/minio")));
    candidates.find(|candidate| candidate.is_file()).expect(
        "these tests need a MinIO server: run .ci/install-minio, which installs conda-forge's minio-server, or put \
         `minio` on the PATH or its path in OVERSPILL_MINIO",
    )
}
