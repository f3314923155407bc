//! `mapper.keys`: each record with its key and a tab in front.

use std::io::Write;

use mapjob_mapper::{Key, Records};

pub(super) fn with_keys<'a>(records: Records<'_>, buffer: &'a mut Vec<u8>) -> &'a [u8] {
    buffer.clear();
    for record in records.iter() {
        write_key(record.key, buffer);
        buffer.push(b'\t');
        buffer.extend_from_slice(record.value);
        buffer.extend_from_slice(records.terminator);
    }
    buffer
}

pub(super) fn write_key(key: Key<'_>, buffer: &mut Vec<u8>) {
    match key {
        Key::Number(number) => buffer.extend_from_slice(itoa::Buffer::new().format(number).as_bytes()),
        other => write!(buffer, "{other}").expect("a Vec takes any write"),
    }
}
