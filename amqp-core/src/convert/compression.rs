use std::io::Read;

use flate2::Compression;
use flate2::bufread::{GzEncoder, MultiGzDecoder, ZlibDecoder, ZlibEncoder};

use super::{ConversionError, MessagePostProcessor, content_type};
use crate::message::{BoxError, Message};

const AUTO_DECOMPRESS_HEADER: &str = "springAutoDecompress";

#[derive(Clone, Copy, Debug)]
enum Algorithm {
    Gzip,
    Deflate,
}

/// Compresses a body and marks it as Spring does. A body that is already compressed is left alone.
///
/// ```
/// use amqp_core::{Compress, Decompress, Message, MessagePostProcessor};
///
/// let original = Message::text("la".repeat(1000));
/// let mut message = original.clone();
/// Compress::gzip().process(&mut message)?;
/// assert_eq!(message.properties.content_encoding.as_deref(), Some("gzip, UTF-8"));
///
/// Decompress::new().process(&mut message)?;
/// assert_eq!(message, original);
/// # Ok::<(), amqp_core::BoxError>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Compress {
    algorithm: Algorithm,
    level: Compression,
}

impl Compress {
    /// As Spring's `GZipPostProcessor`.
    pub fn gzip() -> Self {
        Self { algorithm: Algorithm::Gzip, level: Compression::fast() }
    }

    /// As Spring's `DeflaterPostProcessor`: deflate in a zlib wrapper.
    pub fn deflate() -> Self {
        Self { algorithm: Algorithm::Deflate, level: Compression::fast() }
    }

    /// From 0 (stored) to 9 (smallest); more counts as 9. The default is 1, the fastest.
    #[must_use]
    pub fn level(self, level: u32) -> Self {
        Self { level: Compression::new(level.min(9)), ..self }
    }
}

impl MessagePostProcessor for Compress {
    fn process(&self, message: &mut Message) -> Result<(), BoxError> {
        if content_type::compression(&message.properties).is_some() {
            return Ok(());
        }
        let mut packed = Vec::new();
        let (name, written) = match self.algorithm {
            Algorithm::Gzip => ("gzip", GzEncoder::new(&message.body[..], self.level).read_to_end(&mut packed)),
            Algorithm::Deflate => ("deflate", ZlibEncoder::new(&message.body[..], self.level).read_to_end(&mut packed)),
        };
        written?;
        message.body = packed.into();
        let properties = &mut message.properties;
        properties.content_encoding = joined([name].into_iter().chain(content_type::encodings(properties)));
        properties.headers.insert(AUTO_DECOMPRESS_HEADER, true);
        Ok(())
    }
}

/// Unpacks a body whose content encoding says `gzip` or `deflate`, and leaves any other alone.
///
/// On an error the message is unchanged. See [`Compress`] for an example.
#[derive(Clone, Copy, Debug)]
pub struct Decompress {
    limit: usize,
}

impl Decompress {
    /// Unpacks up to 100 MiB.
    pub const fn new() -> Self {
        Self { limit: 100 << 20 }
    }

    /// Refuses a body as soon as it unpacks to more than this many bytes.
    #[must_use]
    pub const fn limit(self, bytes: usize) -> Self {
        Self { limit: bytes }
    }

    /// Whether the message says that it is compressed.
    pub fn applies_to(message: &Message) -> bool {
        content_type::compression(&message.properties).is_some()
    }

    fn unpack(&self, message: &mut Message) -> Result<(), ConversionError> {
        let name = content_type::compression(&message.properties).unwrap_or_default();
        let body = if content_type::is_one_of(name, &["gzip", "x-gzip"]) {
            self.read(name, MultiGzDecoder::new(&message.body[..]))?
        } else if name.eq_ignore_ascii_case("deflate") {
            self.read(name, ZlibDecoder::new(&message.body[..]))?
        } else {
            return Ok(());
        };
        let mut rest: Vec<_> = content_type::encodings(&message.properties).collect();
        if let Some(undone) = rest.iter().position(|part| *part == name) {
            rest.remove(undone);
        }
        message.properties.content_encoding = joined(rest.into_iter());
        message.properties.headers.remove(AUTO_DECOMPRESS_HEADER);
        message.body = body.into();
        Ok(())
    }

    fn read(&self, name: &str, decoder: impl Read) -> Result<Vec<u8>, ConversionError> {
        let mut body = Vec::new();
        let why = match decoder.take((self.limit as u64).saturating_add(1)).read_to_end(&mut body) {
            Ok(length) if length <= self.limit => return Ok(body),
            Ok(_) => ConversionError::new(format_args!("it unpacks to more than the limit of {} bytes", self.limit)),
            Err(corrupt) => ConversionError::new(corrupt),
        };
        Err(why.within(format_args!("cannot decompress a {name} body")))
    }
}

impl Default for Decompress {
    fn default() -> Self {
        Self::new()
    }
}

impl MessagePostProcessor for Decompress {
    #[inline]
    fn process(&self, message: &mut Message) -> Result<(), BoxError> {
        match message.properties.content_encoding.as_deref() {
            None | Some(content_type::UTF_8) => Ok(()),
            Some(_) => Ok(self.unpack(message)?),
        }
    }
}

fn joined<'a>(encodings: impl Iterator<Item = &'a str>) -> Option<String> {
    Some(encodings.collect::<Vec<_>>().join(", ")).filter(|list| !list.is_empty())
}
