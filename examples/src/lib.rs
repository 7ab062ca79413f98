//! Command-line tools and examples that compose the library crates
