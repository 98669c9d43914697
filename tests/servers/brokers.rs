//! Streams, consumers and servers that somebody else set up.
