//! What the command says about a damaged file.

use crate::shell::Shell;

#[test]
fn a_changed_byte_is_one_line_of_error() {
    let rows: String = (0..5000).map(|number| format!("{number},name {number}\n")).collect();
    let shell = Shell::loaded(format!("id,name\n{rows}"), "--id id");
    let mut file = std::fs::read(shell.path("db")).unwrap();
    // Past the two copies of the header, so that the file is still known as a database.
    file.iter_mut().skip(8192).step_by(97).for_each(|byte| *byte ^= 4);
    shell.write("db", file);

    for command in ["get db c 25", "check db"] {
        let ran = shell.run(command);
        assert_eq!(ran.status, Some(1), "{ran:?}");
        assert!(ran.err.contains("damaged") && ran.err.lines().count() == 1, "{ran:?}");
    }
}
