//! HyBench and CH-benCHmark table definitions, CSV reading and data generators
