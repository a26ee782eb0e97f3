//! What the command says about a damaged file.

use crate::shell::Shell;

#[test]
fn a_page_that_makes_redb_panic_is_one_line_of_error() {
    let rows: String = (0..50).map(|number| format!("{number},name {number}\n")).collect();
    let shell = Shell::loaded(format!("id,name\n{rows}"), "--id id");
    let mut file = std::fs::read(shell.path("db")).unwrap();
    // The first byte of a page is its type.
    let leaf = file.windows(7).position(|bytes| bytes == b"name 25").unwrap() / 4096 * 4096;
    file[leaf] = 0xee;
    shell.write("db", file);

    let ran = shell.run("get db c 25");
    assert_eq!(ran.status, Some(1), "{ran:?}");
    assert!(ran.err.contains("has a page that redb cannot read") && ran.err.lines().count() == 1, "{ran:?}");
}
