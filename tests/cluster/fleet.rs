//! Real `overspill worker` processes on a nats-server of their own.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use overspill::cluster::{Client, State, WorkerStatus};
use tempfile::TempDir;

use crate::minio::{ACCESS_KEY, Minio, SECRET_KEY};
use crate::server::{PATIENCE, Server, until};

pub struct Fleet {
    pub server: Server,
    pub dir: TempDir,
    pub shards: usize,
    program: PathBuf,
    flags: Vec<String>,
    endpoint: Option<String>,
    processes: Vec<Child>,
}

impl Fleet {
    /// The store is on MinIO if one is given, and otherwise a folder.
    pub fn new(program: impl AsRef<Path>, minio: Option<&Minio>, shards: usize, flags: &str) -> Self {
        let store = minio.map_or("store".into(), Minio::new_store);
        let flags = format!("--store {store} --shards {shards} {flags}").split_whitespace().map(String::from).collect();
        let (program, endpoint) = (program.as_ref().into(), minio.map(Minio::endpoint));
        Self {
            server: Server::start(),
            dir: TempDir::new().unwrap(),
            shards,
            program,
            flags,
            endpoint,
            processes: Vec::new(),
        }
    }

    /// The program, with no variables but those that lead to the fleet's own servers.
    pub fn command(&self) -> Command {
        let mut command = Command::new(&self.program);
        command.current_dir(&self.dir).stdin(Stdio::null()).env_clear().env("NATS_URL", self.server.url());
        if let Some(endpoint) = &self.endpoint {
            command.env("AWS_ENDPOINT_URL", endpoint);
            command.env("AWS_ACCESS_KEY_ID", ACCESS_KEY).env("AWS_SECRET_ACCESS_KEY", SECRET_KEY);
        }
        command
    }

    pub fn worker(&self) -> Command {
        let mut command = self.command();
        command.arg("worker").args(&self.flags);
        command
    }

    /// The exit status, and the output followed by the messages.
    pub fn run(&self, line: &str) -> (i32, String) {
        let output = self.command().args(line.split(' ')).output().unwrap();
        (output.status.code().unwrap(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
    }

    /// Starts a worker with a local folder of its own, and returns its process ID and that folder.
    pub fn spawn(&mut self) -> (u32, PathBuf) {
        self.spawn_with("")
    }

    /// As [`spawn`](Self::spawn), with flags that win over the fleet's.
    pub fn spawn_with(&mut self, flags: &str) -> (u32, PathBuf) {
        let disk = tempfile::tempdir_in(&self.dir).unwrap().keep();
        let mut command = self.worker();
        command.args(flags.split_whitespace()).arg("--temp-dir").arg(&disk);
        (self.adopt(command), disk)
    }

    /// Starts a worker that must fail, and gives what it said.
    pub fn refused(&mut self, flags: &str) -> String {
        let (before, (pid, _)) = (self.log().len(), self.spawn_with(flags));
        assert!(!self.wait_for_exit(pid));
        self.log()[before..].to_owned()
    }

    pub fn adopt(&mut self, mut command: Command) -> u32 {
        let log = File::options().create(true).append(true).open(self.dir.path().join("workers.log")).unwrap();
        self.processes.push(command.stderr(log).spawn().unwrap());
        self.processes.last().unwrap().id()
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.dir.path().join("workers.log")).unwrap_or_default()
    }

    pub fn signal(&self, pid: u32, name: &str) {
        assert!(self.processes.iter().any(|process| process.id() == pid));
        assert!(Command::new("sh").args(["-c", &format!("kill -{name} {pid}")]).status().unwrap().success());
    }

    /// Sends the signal, waits for the exit, and says whether it was a clean one.
    pub fn end(&mut self, pid: u32, signal: &str) -> bool {
        self.signal(pid, signal);
        self.wait_for_exit(pid)
    }

    fn wait_for_exit(&mut self, pid: u32) -> bool {
        let index = self.processes.iter().position(|process| process.id() == pid).unwrap();
        until("the worker exits", || self.processes[index].try_wait().unwrap().is_some());
        self.processes.remove(index).wait().unwrap().success()
    }

    pub fn client(&self) -> Client {
        Client::connect(&self.server.nats(), "overspill", PATIENCE).unwrap()
    }

    /// Waits until `count` workers are stable under one leader, and serve every shard once and evenly.
    pub fn settle(&self, count: usize) -> Vec<WorkerStatus> {
        let (client, mut workers) = (self.client(), Vec::new());
        until(&format!("{count} workers share the shards"), || {
            workers = client.workers().unwrap();
            let mut served: Vec<_> = workers.iter().flat_map(|worker| worker.shards.clone()).collect();
            served.sort_unstable();
            let fair =
                |worker: &WorkerStatus| worker.state == State::Stable && worker.shards.len() >= self.shards / count;
            let leaders = workers.iter().filter(|worker| worker.is_leader).count();
            workers.len() == count
                && leaders == 1
                && workers.iter().all(fair)
                && served.into_iter().eq(0..self.shards as u32)
        });
        workers
    }
}

impl Drop for Fleet {
    fn drop(&mut self) {
        for process in &mut self.processes {
            let _ = process.kill();
            let _ = process.wait();
        }
        if std::thread::panicking() {
            eprintln!("The workers' log:\n{}", self.log());
        }
    }
}
