//! What a release has promised.
