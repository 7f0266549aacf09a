//! Ways to read text that both the search for known values and the heuristics need.

pub mod alphabet;
pub mod appearance;
pub mod bytes;
pub mod decode;
pub mod logins;
pub mod names;
pub mod password_place;
pub mod prefilter;
