//! Between Rust values and message bodies: converters, post-processors, compression and batches.

pub mod batch;
mod compression;
pub(crate) mod content_type;
mod converters;
mod custom;
mod error;
mod post_processor;
mod raw;
mod text;
mod type_ids;

pub use compression::{Compress, Decompress};
pub use converters::Converters;
pub use custom::{DecodeTarget, Encodable, MessageConverter};
pub use error::ConversionError;
pub use post_processor::MessagePostProcessor;
pub use type_ids::TYPE_ID_HEADER;
