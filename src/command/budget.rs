//! The flags that set the budget.

use std::path::PathBuf;

use crate::{Budget, ErrorKind};

use crate::command::failure::{Failure, Result};

#[derive(clap::Args)]
pub struct BudgetArgs {
    /// The memory that the engine may use, at least 4MiB
    #[arg(long, value_name = "SIZE", default_value = "64MiB", value_parser = parse_size, help_heading = "Budget")]
    pub memory: u64,
    /// The folder for what does not fit in memory [default: the system's]
    #[arg(long, value_name = "DIR", help_heading = "Budget")]
    pub temp_dir: Option<PathBuf>,
    /// The most that temporary files may take [default: no limit]
    #[arg(long, value_name = "SIZE", value_parser = parse_size, help_heading = "Budget")]
    temp_limit: Option<u64>,
}

impl BudgetArgs {
    pub fn build(&self) -> Result<Budget> {
        let mut builder = Budget::builder().memory(self.memory);
        if let Some(dir) = &self.temp_dir {
            if !dir.is_dir() {
                return Err(Failure::new(format_args!("--temp-dir {} is not a folder", dir.display())));
            }
            builder = builder.temp_dir(dir);
        }
        if let Some(bytes) = self.temp_limit {
            builder = builder.temp_limit(bytes);
        }
        builder.build().map_err(|error| match error.kind() {
            ErrorKind::InvalidInput => Failure::Usage(error.to_string()),
            _ => error.into(),
        })
    }
}

/// Bytes, with an optional unit. `M` and `MiB` are 2^20, and `MB` is 10^6.
pub fn parse_size(text: &str) -> Result<u64, &'static str> {
    let text = text.to_ascii_lowercase();
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let power = |prefix| b"kmgt".iter().zip(1..).find_map(|(known, power)| (*known == prefix).then_some(power));
    let factor = match *unit.trim_end().as_bytes() {
        [] | [b'b'] => Some(1.0),
        [prefix] | [prefix, b'i'] | [prefix, b'i', b'b'] => power(prefix).map(|power| 1024_f64.powi(power)),
        [prefix, b'b'] => power(prefix).map(|power| 1000_f64.powi(power)),
        _ => None,
    };
    let bytes = number.trim().parse::<f64>().ok().zip(factor).map(|(number, factor)| number * factor);
    bytes
        .filter(|bytes| (0.0..u64::MAX as f64).contains(bytes))
        .map(|bytes| bytes as u64)
        .ok_or("expected a size such as 64MiB or 2GB")
}

#[cfg(test)]
mod tests {
    use super::parse_size;

    #[test]
    fn sizes_take_binary_and_decimal_units() {
        for (text, bytes) in [("512", 512), ("8MiB", 8 << 20), ("8m", 8 << 20), ("1.5 GiB", 3 << 29), ("2kB", 2000)] {
            assert_eq!(parse_size(text), Ok(bytes), "{text}");
        }
        for text in ["", "MiB", "-1", "1x", "inf", "99999999TiB"] {
            assert!(parse_size(text).is_err(), "{text}");
        }
    }
}
