//! A nats-server of the test's own, and ways to wait that hold up on a busy machine.

use std::io::Read;
use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use std::{fs, thread};

use overspill::cluster::{Manager, ManagerBuilder, NatsOptions, Partition, Settings};
use serde_json::Value;
use tempfile::TempDir;

/// Only a failing test waits this long.
pub const PATIENCE: Duration = Duration::from_secs(120);

#[track_caller]
pub fn until(what: &str, mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + PATIENCE;
    while !holds() {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        thread::sleep(Duration::from_millis(50));
    }
}

pub fn settings() -> Settings {
    Settings::default().fast().start_timeout(PATIENCE).stop_timeout(Duration::from_secs(30))
}

pub fn partitions(count: usize) -> Vec<Partition> {
    (0..count).map(|n| Partition::new(format!("p{n}"))).collect()
}

/// Starts them together, as a cold start would.
pub fn start_all(builders: impl IntoIterator<Item = ManagerBuilder>) -> Vec<Manager> {
    let managers: Vec<_> = builders.into_iter().map(|builder| builder.build().unwrap()).collect();
    thread::scope(|scope| managers.iter().for_each(|manager| _ = scope.spawn(|| manager.start().unwrap())));
    managers
}

/// Waits until `count` partitions are each held once, and evenly.
#[track_caller]
pub fn until_shared(managers: &[Manager], count: usize) {
    until("the partitions are shared evenly", || {
        let shares: Vec<_> = managers.iter().map(Manager::assignment).collect();
        let mut all: Vec<_> = shares.iter().flat_map(|share| share.partitions()).map(Partition::id).collect();
        all.sort_unstable();
        let even = shares.iter().all(|share| share.partitions().len() >= count / managers.len());
        even && all.len() == count && all.is_sorted_by(|a, b| a < b)
    });
}

pub struct Server {
    dir: TempDir,
    port: u16,
    process: Option<Child>,
}

impl Server {
    pub fn start() -> Self {
        Self::with_config("")
    }

    pub fn with_config(config: &str) -> Self {
        let mut server = None;
        until("nats-server finds a free port", || {
            server = Self::try_start("test", config);
            server.is_some()
        });
        server.unwrap()
    }

    /// Three servers that form one cluster, named `n0` to `n2`. JetStream may not have elected its leader yet.
    pub fn three() -> Vec<Self> {
        let mut servers = None;
        until("the servers find free ports", || {
            let held = [(); 3].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
            let routes = Vec::from_iter(held.iter().map(|it| format!("nats://{}", it.local_addr().unwrap())));
            let start = |(index, held): (usize, TcpListener)| {
                let config =
                    format!("cluster {{ name: test, listen: {}, routes: {routes:?} }}", held.local_addr().unwrap());
                drop(held);
                Self::try_start(&format!("n{index}"), &config)
            };
            servers = held.into_iter().enumerate().map(start).collect();
            servers.is_some()
        });
        servers.unwrap()
    }

    fn try_start(name: &str, config: &str) -> Option<Self> {
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let mut server = Self { dir: TempDir::new().unwrap(), port, process: None };
        fs::write(server.dir.path().join("nats.conf"), format!("server_name: {name}\n{config}\n")).unwrap();
        server.launch().then_some(server)
    }

    /// False if it exited, as it does when another has taken the port.
    fn launch(&mut self) -> bool {
        let log = self.dir.path().join("nats.log");
        let mut command = Command::new("nats-server");
        command.args(["-a", "127.0.0.1", "-p", &self.port.to_string(), "-js", "-sd", "data", "-c", "nats.conf"]);
        command.current_dir(self.dir.path()).stdout(Stdio::null()).stderr(fs::File::create(&log).unwrap());
        let process = self.process.insert(command.spawn().expect("nats-server on the PATH: run .ci/install-nats"));
        let ready = || fs::read_to_string(&log).unwrap().contains("Server is ready");
        until("nats-server is ready or has exited", || ready() || process.try_wait().unwrap().is_some());
        let text = fs::read_to_string(&log).unwrap();
        assert!(ready() || text.contains("address already in use"), "nats-server failed: {text}");
        ready() && TcpStream::connect(("127.0.0.1", self.port)).unwrap().read_exact(&mut [0; 4]).is_ok()
    }

    pub fn kill(&mut self) {
        if let Some(mut process) = self.process.take() {
            let _ = process.kill();
            let _ = process.wait();
        }
    }

    /// Starts it again, on the same port and data.
    pub fn revive(&mut self) {
        until("nats-server has its port again", || self.launch());
    }

    pub fn url(&self) -> String {
        format!("nats://127.0.0.1:{}", self.port)
    }

    pub fn nats(&self) -> NatsOptions {
        NatsOptions::new(self.url())
    }

    pub fn manager(&self, count: usize) -> ManagerBuilder {
        Manager::builder(&self.nats(), partitions(count)).settings(settings())
    }

    /// One request, as an operator's tool would make it.
    pub fn request(&self, subject: &str, payload: impl ToString) -> Value {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        runtime.block_on(async {
            let options = async_nats::ConnectOptions::new().request_timeout(Some(PATIENCE));
            let client = options.connection_timeout(PATIENCE).connect(self.url()).await.unwrap();
            let reply = client.request(subject.to_owned(), payload.to_string().into()).await.unwrap();
            serde_json::from_slice(&reply.payload).unwrap()
        })
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.kill();
    }
}
