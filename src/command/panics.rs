//! redb reads files of version 1, and can panic on a damaged page. The library turns that into an error, which is all
//! that the user should see.

use std::backtrace::Backtrace;
use std::panic::PanicHookInfo;
use std::path::Path;

/// Keeps redb's panics from being printed. Any other is a bug, and is printed as usual.
pub fn quieten_redb() {
    let print = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        if !is_from_redb(panic) {
            print(panic);
        }
    }));
}

fn is_from_redb(panic: &PanicHookInfo<'_>) -> bool {
    match panic.location().map(|location| Source::of(Path::new(location.file()))) {
        Some(Source::Redb) => true,
        // A few of the standard library's panics do not say who called.
        Some(Source::StandardLibrary) => {
            let frames = Backtrace::force_capture().to_string();
            frames.lines().any(|frame| frame.contains(": redb::") || frame.contains("<redb::"))
        }
        Some(Source::Other) | None => false,
    }
}

#[derive(Debug, PartialEq, Eq)]
enum Source {
    Redb,
    StandardLibrary,
    Other,
}

impl Source {
    /// A crate is known by the folder that holds its `src`.
    fn of(file: &Path) -> Self {
        let root = file.ancestors().find(|folder| folder.ends_with("src")).and_then(Path::parent);
        let name = root.and_then(Path::file_name).and_then(|name| name.to_str()).unwrap_or_default();
        let is_version = |rest: &str| rest.starts_with(|char: char| char.is_ascii_digit());
        match name {
            "core" | "alloc" | "std" => Self::StandardLibrary,
            _ if name == "redb" || name.strip_prefix("redb-").is_some_and(is_version) => Self::Redb,
            _ => Self::Other,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_redbs_own_files_are_taken_for_redb() {
        for (file, source) in [
            ("/registry/src/index/redb-5.0.1/src/tree_store/btree.rs", Source::Redb),
            ("vendor/redb/src/db.rs", Source::Redb),
            ("/rustc/0123/library/alloc/src/raw_vec/mod.rs", Source::StandardLibrary),
            ("src/database/upgrade/version1.rs", Source::Other),
            ("/home/redb-tools/src/main.rs", Source::Other),
        ] {
            assert_eq!(Source::of(Path::new(file)), source, "{file}");
        }
    }
}
