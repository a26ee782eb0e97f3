//! Values, the row codec and canonical keys.
