//! The routing table as plain data, and choosing a rule from it.
//!
//! This crate does no I/O, and knows neither Kubernetes nor any front end. A controller makes a
//! [`Table`](table::Table), and the proxy reads it. A table's hosts and rules never change once
//! built. What they point to may: a [`Backend`](backend::Backend)'s endpoints, counters and caches.

pub mod backend;
pub mod cache;
mod clock;
mod cow_map;
pub mod credentials;
pub mod egress;
pub mod fields;
pub mod filters;
pub mod log_level;
pub mod matching;
pub mod reason;
pub mod table;
pub mod template;
pub mod tls;
pub mod token;
pub mod variables;
