//! Protobuf by field number, so that the server shares no definition with the provider.

use prost::bytes::{Buf, BufMut};
use prost::encoding::{WireType, decode_key, decode_varint, encode_key, encode_varint};
use tonic::Status;
use tonic::codec::{Codec, DecodeBuf, Decoder, EncodeBuf, Encoder};

/// An encoded message.
#[derive(Clone, Default, Debug)]
pub struct Fields(Vec<u8>);

impl AsRef<[u8]> for Fields {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

pub fn message() -> Fields {
    Fields::default()
}

impl Fields {
    pub fn with(mut self, tag: u32, bytes: impl AsRef<[u8]>) -> Self {
        encode_key(tag, WireType::LengthDelimited, &mut self.0);
        encode_varint(bytes.as_ref().len() as u64, &mut self.0);
        self.0.extend(bytes.as_ref());
        self
    }

    pub fn with_all(self, tag: u32, items: impl IntoIterator<Item = Self>) -> Self {
        items.into_iter().fold(self, |message, item| message.with(tag, item))
    }

    pub fn with_int(mut self, tag: u32, value: i64) -> Self {
        prost::encoding::int64::encode(tag, &value, &mut self.0);
        self
    }

    pub fn with_double(mut self, tag: u32, value: f64) -> Self {
        prost::encoding::double::encode(tag, &value, &mut self.0);
        self
    }

    /// The payload of each field with this number.
    pub fn all(&self, tag: u32) -> Vec<Self> {
        let (mut rest, mut found) = (&self.0[..], Vec::new());
        while !rest.is_empty() {
            let (number, kind) = decode_key(&mut rest).unwrap();
            let length = match kind {
                WireType::LengthDelimited => decode_varint(&mut rest).unwrap() as usize,
                WireType::Varint => rest.iter().position(|byte| *byte < 0x80).unwrap() + 1,
                _ => 8,
            };
            found.extend((number == tag).then(|| Self(rest[..length].to_vec())));
            rest.advance(length);
        }
        found
    }

    pub fn get(&self, tag: u32) -> Self {
        self.all(tag).pop().unwrap_or_default()
    }

    pub fn text(&self, tag: u32) -> String {
        String::from_utf8(self.get(tag).0).unwrap()
    }

    pub fn int(&self, tag: u32) -> i64 {
        decode_varint(&mut self.get(tag).as_ref()).unwrap_or(0) as i64
    }
}

pub struct Raw;

impl Codec for Raw {
    type Encode = Fields;
    type Decode = Fields;
    type Encoder = Self;
    type Decoder = Self;

    fn encoder(&mut self) -> Self {
        Self
    }

    fn decoder(&mut self) -> Self {
        Self
    }
}

impl Encoder for Raw {
    type Item = Fields;
    type Error = Status;

    fn encode(&mut self, item: Fields, buffer: &mut EncodeBuf<'_>) -> Result<(), Status> {
        buffer.put_slice(&item.0);
        Ok(())
    }
}

impl Decoder for Raw {
    type Item = Fields;
    type Error = Status;

    fn decode(&mut self, buffer: &mut DecodeBuf<'_>) -> Result<Option<Fields>, Status> {
        Ok(Some(Fields(buffer.copy_to_bytes(buffer.remaining()).to_vec())))
    }
}
