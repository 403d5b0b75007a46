//! Sections of named tensors in a safetensors file: written atomically, and read by mapping it.
//!
//! A tensor's key is `section/name`. The header's metadata has:
//!
//! - `graphbolt.kind` and `graphbolt.format`.
//! - `graphbolt.sections`, a JSON list of `[section, [names]]` that keeps their order.
//! - From format 2 on, `graphbolt.checksums`: the CRC-32 of each tensor's bytes in that order, and
//!   last that of the header, each as 8 hexadecimal digits. See `checksum::of_header`.

mod read;
mod write;

use safetensors::Dtype;

pub(crate) use write::{Entry, Sections, sections, write_in_steps};

const KIND: &str = "graphbolt.kind";
const FORMAT: &str = "graphbolt.format";
const SECTIONS: &str = "graphbolt.sections";
const CHECKSUMS: &str = "graphbolt.checksums";

/// Torch's code for each dtype that safetensors has.
const DTYPES: [(i8, Dtype); 19] = [
    (0, Dtype::U8),
    (1, Dtype::I8),
    (2, Dtype::I16),
    (3, Dtype::I32),
    (4, Dtype::I64),
    (5, Dtype::F16),
    (6, Dtype::F32),
    (7, Dtype::F64),
    (9, Dtype::C64),
    (11, Dtype::BOOL),
    (15, Dtype::BF16),
    (23, Dtype::F8_E5M2),
    (24, Dtype::F8_E4M3),
    (25, Dtype::F8_E5M2FNUZ),
    (26, Dtype::F8_E4M3FNUZ),
    (27, Dtype::U16),
    (28, Dtype::U32),
    (29, Dtype::U64),
    (44, Dtype::F8_E8M0),
];

/// The kind of object in a file, and the format version that is written. Earlier versions are read
/// too.
#[derive(Clone, Copy)]
pub(crate) struct Format {
    pub(crate) kind: &'static str,
    pub(crate) version: u32,
}
