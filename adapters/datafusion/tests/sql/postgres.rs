//! A real PostgreSQL, on a socket in a temporary folder. `.ci/install-postgres` installs one.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::{MetadataExt, chown};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, ChildStdout, Command, Stdio};

use tempfile::TempDir;

/// The server refuses to run as root.
const NOBODY: u32 = 65534;
const CELL_END: &str = "\x1f";
const ROW_END: &str = "\x1e";
const NULL: &str = "\x1d";
const REPLY_END: &str = "\x1c";

pub struct Server {
    programs: PathBuf,
    dir: TempDir,
    user: Option<u32>,
}

impl Server {
    pub fn start() -> Self {
        let debian = std::fs::read_dir("/usr/lib/postgresql")
            .into_iter()
            .flatten()
            .map(|version| version.unwrap().path().join("bin"));
        let path = std::env::var_os("PATH").unwrap_or_default();
        let programs = debian
            .chain(std::env::split_paths(&path))
            .find(|dir| ["initdb", "psql"].iter().all(|name| dir.join(name).exists()));
        let dir = tempfile::tempdir().unwrap();
        let user = (dir.path().metadata().unwrap().uid() == 0).then_some(NOBODY);
        chown(dir.path(), user, None).unwrap();
        let server =
            Self { programs: programs.expect("these tests need PostgreSQL; run .ci/install-postgres"), dir, user };
        let locale = ["--encoding=UTF8", "--lc-collate=C", "--lc-ctype=C.UTF-8", "--locale=C"];
        succeed(server.admin("initdb").args(["--username=postgres", "--auth=trust", "--no-sync"]).args(locale));
        let settings =
            format!("-c listen_addresses= -k {} -c fsync=off -c jit=off -c timezone=UTC", server.dir.path().display());
        succeed(server.admin("pg_ctl").args(["start", "--wait", "--log=log", "-o", &settings]));
        server
    }

    /// One of PostgreSQL's programs, set to reach this server and no other.
    pub fn program(&self, name: &str) -> Command {
        let mut command = Command::new(self.programs.join(name));
        command.env_clear().env("PGHOST", self.dir.path()).env("PGUSER", "postgres").env("PGCLIENTENCODING", "UTF8");
        command
    }

    fn admin(&self, name: &str) -> Command {
        let mut command = self.program(name);
        command.current_dir(self.dir.path()).env("PGDATA", "data");
        if let Some(user) = self.user {
            command.uid(user).gid(user);
        }
        command
    }

    pub fn connect(&self) -> Session {
        let mut psql = self.program("psql");
        psql.args(["--no-psqlrc", "--quiet", "--no-align", "--tuples-only", "-F", CELL_END, "-R", ROW_END]);
        psql.arg(format!("--pset=null={NULL}")).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        let mut psql = psql.spawn().unwrap();
        Session { replies: BufReader::new(psql.stdout.take().unwrap()), psql }
    }
}

#[track_caller]
fn succeed(command: &mut Command) {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}\n{}", String::from_utf8_lossy(&output.stderr));
}

impl Drop for Server {
    fn drop(&mut self) {
        // A second panic would hide a test's own.
        let _ = self.admin("pg_ctl").args(["stop", "--mode=immediate"]).output();
    }
}

#[derive(Debug)]
pub struct Reply {
    /// As text. NULL is `None`.
    pub rows: Vec<Vec<Option<String>>>,
    /// Of the rows that were given or changed.
    pub count: u64,
}

#[derive(Debug)]
pub struct Failure {
    /// The SQLSTATE.
    pub code: String,
    pub message: String,
}

pub struct Session {
    psql: Child,
    replies: BufReader<ChildStdout>,
}

impl Session {
    pub fn try_run(&mut self, sql: &str) -> Result<Reply, Failure> {
        let input = self.psql.stdin.as_mut().unwrap();
        writeln!(input, "{sql};\n\\echo {REPLY_END}:SQLSTATE :ROW_COUNT :LAST_ERROR_MESSAGE {REPLY_END}").unwrap();
        let mut reply = String::new();
        while !reply.ends_with(&format!("{REPLY_END}\n")) {
            assert!(self.replies.read_line(&mut reply).unwrap() > 0, "psql has stopped");
        }
        let [rows, status, _] = Vec::from_iter(reply.split(REPLY_END))[..] else { panic!("{reply}") };
        let [code, count, message] = Vec::from_iter(status.splitn(3, ' '))[..] else { panic!("{reply}") };
        if code != "00000" {
            return Err(Failure { code: code.to_owned(), message: message.trim().to_owned() });
        }
        let cells = |row: &str| row.split(CELL_END).map(|cell| (cell != NULL).then(|| cell.to_owned())).collect();
        let rows = rows.strip_suffix('\n').into_iter().flat_map(|rows| rows.split(ROW_END)).map(cells).collect();
        Ok(Reply { rows, count: count.parse().unwrap() })
    }

    #[track_caller]
    pub fn run(&mut self, sql: &str) -> Reply {
        self.try_run(sql).unwrap_or_else(|failure| panic!("{sql}\n{failure:?}"))
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        // Waiting closes its input, at which it ends.
        let _ = self.psql.wait();
    }
}
