//! The Pixels change stream as an async stream of Arrow batches
