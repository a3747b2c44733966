//! Matching a request: its host, its path, and conditions on the rest of it.

mod by_text;
mod condition;
pub mod host_name;
mod hosts;
pub mod normal_path;
mod paths;
mod pattern;
mod plain_paths;
mod regex_budget;
mod search_budget;
mod value_set;

pub use self::by_text::Matcher;
pub use self::condition::*;
pub use self::hosts::*;
pub use self::paths::*;
pub use self::pattern::*;
pub use self::plain_paths::PathType;
pub use self::search_budget::*;
pub use self::value_set::ValueSet;
