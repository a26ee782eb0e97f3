//! The source files, as words.

use std::fs;
use std::path::{Path, PathBuf};

pub fn src() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("src")
}

pub fn stem(path: &Path) -> &str {
    path.file_stem().unwrap().to_str().unwrap()
}

pub fn children(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path())
}

/// The files at or below `path`, without tests.
pub fn files(path: PathBuf) -> Vec<PathBuf> {
    match path.is_dir() {
        _ if stem(&path) == "tests" => Vec::new(),
        true => children(&path).flat_map(files).collect(),
        false => vec![path],
    }
}

/// Words and punctuation, without comments or the tests at the end.
pub fn tokens(code: &str) -> Vec<&str> {
    let is_word = |char: char| char.is_alphanumeric() || char == '_';
    let lines = code.lines().take_while(|line| *line != "mod tests {");
    let pieces = lines
        .filter(|line| !line.trim_start().starts_with("//"))
        .flat_map(|line| line.split_inclusive(move |char| !is_word(char)));
    let halves = pieces.map(|piece| piece.split_at(piece.find(|char| !is_word(char)).unwrap_or(piece.len())));
    halves.flat_map(|(word, mark)| [word, mark]).filter(|token| !token.trim().is_empty()).collect()
}
