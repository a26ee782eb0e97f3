//! The memory that the process really takes.

use std::fs::{self, File};
use std::time::Duration;

use super::run::Folder;

/// `None` once the process has ended.
fn anonymous_mib(process: u32) -> Option<u64> {
    let status = fs::read_to_string(format!("/proc/{process}/status")).ok()?;
    let kib = status.lines().find_map(|line| line.strip_prefix("RssAnon:")?.strip_suffix("kB"))?;
    Some(kib.trim().parse::<u64>().unwrap() >> 10)
}

#[test]
fn a_window_over_one_large_partition_keeps_no_value_for_each_row() {
    let query = "SELECT sum(length(longest)) AS bytes FROM (
        SELECT max(CASE WHEN value = 1 THEN repeat('x', 400) ELSE 'a' END) OVER () AS longest
        FROM generate_series(1, 400000)) w";
    let (folder, mut peak_mib) = (Folder::new(), 0);
    let mut command = folder.command(&["--memory", "16MiB", "-c", query]);
    let mut child = command.stdout(File::create(folder.path("out")).unwrap()).spawn().unwrap();
    while let Some(mib) = anonymous_mib(child.id()) {
        peak_mib = peak_mib.max(mib);
        std::thread::sleep(Duration::from_millis(5));
    }
    assert!(child.wait().unwrap().success());
    assert_eq!(fs::read_to_string(folder.path("out")).unwrap(), "bytes\n160000000\n");
    assert!(peak_mib < 80, "{peak_mib} MiB");
}
