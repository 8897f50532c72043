//! The Schema Registry client.

mod settings;

pub use settings::Settings;
