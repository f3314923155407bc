//! JSON text, read and written as jq does.

mod read;
mod write;

pub(crate) use self::read::{Malformed, Reader, Token, unescape};
pub(crate) use self::write::{excerpt, to_json, to_text, write_member, write_result};
