use sha2::{Digest, Sha256};

/// 128 bits of SHA-256: short enough to hold one for each of a million files, and safe to compare by.
pub fn of(bytes: impl AsRef<[u8]>) -> [u8; 16] {
    let digest = Sha256::digest(bytes);
    std::array::from_fn(|index| digest[index])
}

/// 64 bits, to hold one for each of many millions.
pub fn number(bytes: impl AsRef<[u8]>) -> u64 {
    u128::from_be_bytes(of(bytes)) as u64
}

/// 64 bits as text, for names.
pub fn short(bytes: impl AsRef<[u8]>) -> String {
    hex::encode(&of(bytes)[..8])
}
