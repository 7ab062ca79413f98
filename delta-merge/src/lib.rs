//! Keyed merge of any Arrow change stream into Delta Lake
