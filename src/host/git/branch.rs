//! Finds which branch a checkout is on, without running git on what the agent may have written.

use std::path::Path;

use super::repository;
use crate::host::disk::read_start;

const MAX_HEAD: u64 = 8192;
/// A table's references begin with HEAD and the few other names in capitals.
const MAX_TABLE_START: u64 = 1 << 16;
const MAX_TABLE_LIST: u64 = 1 << 16;

/// The name of the checked-out branch, or the commit if there is none.
pub fn branch(checkout: &Path) -> Option<Vec<u8>> {
    let git_folder = repository::git_folder(checkout);
    let head = read_start(&git_folder.join("HEAD"), MAX_HEAD)?;
    let head = head.trim_ascii();
    match head.strip_prefix(b"ref:").map(<[u8]>::trim_ascii) {
        Some(b"refs/heads/.invalid") => in_reftables(&git_folder.join("reftable")),
        Some(name) => Some(name.to_vec()),
        // HEAD could be a link to a secret, of which the agent must not be shown a hash.
        None => hex::decode(head).ok().filter(|commit| [20, 32].contains(&commit.len())),
    }
}

/// The newest table that has HEAD decides.
fn in_reftables(folder: &Path) -> Option<Vec<u8>> {
    let list = String::from_utf8(read_start(&folder.join("tables.list"), MAX_TABLE_LIST)?).ok()?;
    let mut tables =
        list.lines().rev().flat_map(|name| read_start(&folder.join(name), MAX_TABLE_START));
    tables.find_map(|table| head_in(&table))
}

/// See git's Documentation/technical/reftable for the format.
fn head_in(table: &[u8]) -> Option<Vec<u8>> {
    let (header_length, hash_length) = match table.get(..5)? {
        b"REFT\x01" => (24, 20),
        b"REFT\x02" if table.get(24..28)? == b"s256" => (28, 32),
        b"REFT\x02" => (28, 20),
        _ => return None,
    };
    let &[b'r', high, middle, low] = table.get(header_length..header_length + 4)? else {
        return None;
    };
    let block_length = u32::from_be_bytes([0, high, middle, low]) as usize;
    let mut rest = table.get(header_length + 4..block_length.min(table.len()))?;
    let mut name: Vec<u8> = Vec::new();
    loop {
        name.truncate(varint(&mut rest)?);
        let length_and_type = varint(&mut rest)?;
        name.extend(rest.split_off(..length_and_type >> 3)?);
        let _update_index = varint(&mut rest)?;
        let value_length = match length_and_type & 7 {
            hashes @ 0..=2 => hashes * hash_length,
            3 => varint(&mut rest)?,
            _ => return None,
        };
        let value = rest.split_off(..value_length)?;
        if name == b"HEAD" {
            return Some(value.to_vec());
        }
    }
}

fn varint(bytes: &mut &[u8]) -> Option<usize> {
    let mut value: usize = 0;
    loop {
        let byte = *bytes.split_off_first()?;
        value |= usize::from(byte & 0x7f);
        if byte & 0x80 == 0 {
            return Some(value);
        }
        value = value.checked_add(1)?.checked_mul(0x80)?;
    }
}
