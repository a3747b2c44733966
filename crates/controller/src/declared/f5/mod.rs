//! The annotations and settings of F5's NGINX Ingress Controller v5.5.4.

mod annotations;
mod settings;
pub mod syntax;

pub use self::annotations::{F5Annotations, PlusAnnotations, ProductAnnotations};
pub(crate) use self::annotations::{FOR_HOSTS, FOR_PATHS, INHERITED};
pub use self::settings::F5Settings;
