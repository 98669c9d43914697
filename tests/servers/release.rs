//! What a release has left in a server.
