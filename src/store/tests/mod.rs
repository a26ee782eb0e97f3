//! Tests that reach inside the database.

mod exhaustion;
