//! What private records do to the process around them: its memory, its descriptors and its temp folder.
#![cfg(target_os = "linux")]

mod files;
mod memory;
#[path = "../../src/testing/size.rs"]
mod size;

use std::process::Command;

const CHILD: &str = "OVERSPILL_TEST_CHILD";

/// A command that runs the calling test alone in a new process, after the shell commands in `setup`.
fn child(setup: &str) -> Command {
    let mut command = Command::new("sh");
    command.arg("-ec").arg(format!("{setup}\nexec \"$@\"")).arg("sh").arg(std::env::current_exe().unwrap());
    command.args(["--exact", std::thread::current().name().unwrap(), "--nocapture"]).env(CHILD, "1");
    command
}

fn is_child() -> bool {
    std::env::var_os(CHILD).is_some()
}

fn in_own_process(setup: &str, test: impl FnOnce()) {
    if is_child() {
        return test();
    }
    let output = child(setup).output().unwrap();
    let printed = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(output.status.success() && printed.contains("1 passed"), "{printed}");
    print!("{printed}");
}

/// Unique for each number, and in no order.
fn key(number: u64) -> [u8; 8] {
    number.reverse_bits().to_be_bytes()
}

fn total(pages: overspill::Pages) -> u64 {
    pages.map(|page| page.unwrap().len() as u64).sum()
}
