//! The settings of each harness that route it through wardsh: what they must be, whether they are
//! so, what they take the place of, and how to take them out again.

mod inspect;
pub mod merge;
mod own_guards;
pub mod record;
mod routing;
mod secret_rules;
mod servers;

pub use self::inspect::{fault, own_server, pinned_registry};
pub use self::own_guards::{Guard, other_settings, own_guards};
pub use self::routing::{Harness, Route, Wanted};
pub use self::servers::{Server, other_servers};
