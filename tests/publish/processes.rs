//! What takes a second process: races, kills and environment variables.

use std::io::{self, BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::{env, fs, thread};

use overspill::ErrorKind::NotFound;
use overspill::publish::{Layout, ResultStore, ResultStoreBuilder};

use crate::minio::Minio;
use crate::place::{Place, assert_fails, budget, clock, execution, name, names, noise};
use crate::proxy::Proxy;
use crate::retention::thirty_days;
use crate::uploads::LARGE_BYTES;

/// A copy of the running test in another process, where [`as_child`] takes over. It sees only the given variables.
pub struct Process(Child);

impl Process {
    pub fn start(place: &Place, variables: &[(&str, &str)]) -> Self {
        let mut command = Command::new(env::current_exe().unwrap());
        command.args(["--exact", "--nocapture", thread::current().name().unwrap()]);
        command.env_clear().env("CHILD_STORE", &place.url).envs(place.variables()).envs(variables.iter().copied());
        Self(command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap())
    }

    fn send(&mut self, bytes: &[u8]) {
        self.0.stdin.as_ref().unwrap().write_all(bytes).unwrap();
    }

    pub fn answer(&mut self) -> String {
        let mut lines = BufReader::with_capacity(1, self.0.stdout.as_mut().unwrap()).lines();
        lines.find_map(|line| Some(line.unwrap().split_once("answer: ")?.1.to_owned())).expect("an answer")
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.0.kill().unwrap();
        self.0.wait().unwrap();
    }
}

pub fn as_child(work: impl FnOnce(ResultStoreBuilder)) {
    if let Ok(url) = env::var("CHILD_STORE") {
        work(ResultStore::builder(&url));
        std::process::exit(0);
    }
}

#[test]
fn two_processes_that_register_at_once_agree() {
    as_child(|builder| {
        let store = builder.layout(Layout::Dated).clock(clock(&env::var("TIME").unwrap())).open(&budget()).unwrap();
        for id in io::stdin().lines() {
            println!("answer: {}", store.register(&execution(id.unwrap().parse().unwrap())).unwrap());
        }
    });
    for place in [Place::folder(), Place::minio()] {
        let times = ["2026-01-15T23:59:59Z", "2026-01-16T00:00:00Z"];
        let mut rivals = times.map(|time| Process::start(&place, &[("TIME", time)]));
        for id in 0..40 {
            rivals.iter_mut().for_each(|rival| rival.send(format!("{id}\n").as_bytes()));
            let answers = rivals.each_mut().map(Process::answer);
            let stored = place.open().registration(&execution(id)).unwrap().unwrap().to_string();
            assert_eq!(answers, [stored.as_str(); 2]);
            rivals.swap(0, 1);
        }
    }
}

#[test]
fn the_environment_chooses_the_layout_and_must_hold_credentials() {
    as_child(|builder| match builder.open(&budget()) {
        Ok(store) => println!("answer: {:?}", store.register(&execution(1)).unwrap().layout()),
        Err(error) => println!("answer: {error}"),
    });
    for (value, answer) in [("true", "Dated"), ("false", "Flat"), ("", "Flat"), ("maybe", "must be true or false")] {
        let given = Process::start(&Place::folder(), &[("STORAGE_DATE_LAYOUT_ENABLED", value)]).answer();
        assert!(given.ends_with(answer), "{given}");
    }
    let proxy = Proxy::start(Minio::shared().address);
    for missing in ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"] {
        let answer =
            Process::start(&Place::minio(), &[(missing, ""), ("AWS_ENDPOINT_URL", &proxy.endpoint())]).answer();
        assert_eq!(answer, format!("S3 credentials are missing: set {missing}"));
    }
    assert_eq!(proxy.take_traffic().0, [""; 0]);
}

#[test]
fn a_killed_upload_is_invisible_repeatable_and_swept() {
    as_child(|builder| drop(builder.open(&budget()).unwrap().publish_file(&name(1, "a"), "bin", io::stdin())));
    let server = Minio::start();
    let parts_on_server = || bytes_below(&server.folder.join("data/.minio.sys/multipart"));
    let bytes = noise(1, LARGE_BYTES);
    for place in [Place::folder(), Place::on(&server)] {
        let store = place.open_at(Layout::Dated, "2025-01-01T00:00:00Z");
        store.register(&execution(1)).unwrap();
        // The pipe holds little, so the first part has been sent when this returns.
        Process::start(&place, &[]).send(&bytes);
        assert_fails(store.locate(&name(1, "a")), NotFound, "there is no result");
        assert_eq!(names(store.list(&execution(1))), []);
        assert!(parts_on_server() + bytes_below(Path::new(&place.url)) >= 5 << 20);

        assert!(place.read(store.publish_file(&name(1, "a"), "bin", &bytes[..]).unwrap().key()) == bytes);
        let expired = place.open_at(Layout::Flat, "2026-01-01T00:00:00Z").expire(&thirty_days()).unwrap();
        assert_eq!((expired.results, expired.interrupted_uploads), (1, 1));
        assert_eq!((place.keys(), parts_on_server()), (vec![], 0));
    }
}

fn bytes_below(path: &Path) -> u64 {
    match fs::read_dir(path) {
        Ok(entries) => entries.map(|entry| bytes_below(&entry.unwrap().path())).sum(),
        Err(_) => fs::metadata(path).map_or(0, |file| file.len()),
    }
}
