//! PostgreSQL's regular expressions, in the spelling of the `regex` crate.

/// PostgreSQL's escapes for the ends of words and texts, as the `regex` crate spells them.
pub(crate) fn with_usual_escapes(pattern: &str) -> String {
    let (mut translated, mut characters) = (String::new(), pattern.chars());
    while let Some(character) = characters.next() {
        translated.push(character);
        match characters.clone().next().filter(|_| character == '\\').and_then(|_| characters.next()) {
            Some('y') => translated.push('b'),
            Some('Y') => translated.push('B'),
            Some('m') => translated.push('<'),
            Some('M') => translated.push('>'),
            Some('Z') => translated.push('z'),
            other => translated.extend(other),
        }
    }
    translated
}

/// For DataFusion's operators and functions. In PostgreSQL a dot matches the end of a line too.
pub(crate) fn regex_for_datafusion(pattern: &str) -> String {
    const DOT_MATCHES_ALL: &str = "(?s)";
    let lacks_flag = pattern.contains('.') && !pattern.starts_with(DOT_MATCHES_ALL);
    format!("{}{}", if lacks_flag { DOT_MATCHES_ALL } else { "" }, with_usual_escapes(pattern))
}
