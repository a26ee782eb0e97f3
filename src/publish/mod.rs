//! Results under stable names.
