use std::sync::Arc;

use mapjob_commit::StoredFile;
use mapjob_connectors::{Object, Store};

use super::markers::Markers;

/// The files that one path matched, sorted by name.
pub struct Matched {
    pub store: Arc<dyn Store>,
    pub region: Option<String>,
    /// The key of the deepest folder that the path spells out. Files' names are relative to it.
    pub folder: String,
    pub files: Vec<File>,
    /// How many it matched, with those that an incremental run leaves out.
    pub listed: u64,
    pub passed_over: u64,
    /// The key of the first that a walk matched, and that is not empty.
    pub(super) sample: Option<String>,
    /// What the user should know about the files.
    pub notes: Vec<String>,
    pub(super) markers: Markers,
    /// A file or folder that was passed over for its name alone, and may hold data.
    pub(super) hidden_data: Option<String>,
    /// The names that are local symbolic links.
    pub(super) links: Vec<String>,
}

/// One allocation a file, since there may be millions.
pub struct File {
    name_and_etag: Box<str>,
    name_length: u32,
    pub size: u64,
    pub(super) may_be_archived: bool,
}

impl File {
    /// Its name is `folder` followed by `name`.
    pub(super) fn new(folder: &str, name: &str, object: &Object) -> Self {
        let name_length = (folder.len() + name.len()) as u32;
        Self {
            name_and_etag: [folder, name, &object.etag].concat().into(),
            name_length,
            size: object.size,
            may_be_archived: object.may_be_archived,
        }
    }

    /// Without the first `start` bytes of its name.
    pub(super) fn named_from(self, start: usize) -> Self {
        Self { name_and_etag: self.name_and_etag[start..].into(), name_length: self.name_length - start as u32, ..self }
    }

    pub fn name(&self) -> &str {
        &self.name_and_etag[..self.name_length as usize]
    }

    pub fn etag(&self) -> &str {
        &self.name_and_etag[self.name_length as usize..]
    }
}

impl Matched {
    pub fn object(&self, file: &File) -> Object {
        Object {
            key: format!("{}{}", self.folder, file.name()),
            size: file.size,
            etag: file.etag().into(),
            may_be_archived: file.may_be_archived,
        }
    }

    pub fn source(&self, file: &File) -> StoredFile {
        StoredFile { store: self.store.clone(), object: self.object(file) }
    }

    pub fn url(&self, file: &File) -> String {
        self.store.url(&format!("{}{}", self.folder, file.name()))
    }

    /// The files whose names start with `start`.
    pub(super) fn files_from(&self, start: &str) -> &[File] {
        let files = &self.files[self.files.partition_point(|file| file.name() < start)..];
        &files[..files.partition_point(|file| file.name().starts_with(start))]
    }

    pub(super) fn sort(&mut self) {
        self.files.sort_unstable_by(|a, b| a.name().cmp(b.name()));
        self.files.dedup_by(|a, b| a.name() == b.name());
    }
}
