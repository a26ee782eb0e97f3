//! What operations cost, by counts of the work that they do.
