//! Tables that somebody else set up.
