/// What the programs that compress a file in its place add to its name, after none at all.
pub const CODEC_ENDINGS: [&str; 7] = ["", ".gz", ".zst", ".bz2", ".xz", ".lz4", ".br"];

/// The name that a file has in every compression.
pub fn without_codec_ending(url: &str) -> &str {
    CODEC_ENDINGS.iter().rev().find_map(|ending| url.strip_suffix(ending)).unwrap_or(url)
}
