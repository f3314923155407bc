//! The local file system, with the same guarantees as S3: a link is the conditional write, a rename the publish.

use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind, Read, Write};
use std::ops::{ControlFlow, Range};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use async_trait::async_trait;
use bytes::Bytes;
use mapjob_model::{Error, Reason, Result};

use crate::store::{input_changed, random_tag};
use crate::volume::volume_folder;
use crate::{Irregular, Listed, Object, Staged, Store, Upload, Visit};

const STAGING: &str = "_mapjob/staging";
/// How the staging files of keys below `_mapjob/` start.
const RECORD_STEM: &str = "_mapjob-";

/// A local folder. Its calls block, briefly: `mapjob run` and pods use it, never the operator.
pub struct LocalStore {
    root: PathBuf,
    /// Set if `root` is this claim's volume. Keys then have its URL, and no link may lead out of it.
    claim: Option<String>,
}

impl LocalStore {
    /// With an empty `root`, keys are paths.
    pub fn new(root: impl Into<PathBuf>) -> Self {
        Self { root: root.into(), claim: None }
    }

    pub fn of_claim(claim: &str) -> Result<Self> {
        Ok(Self { root: volume_folder(claim)?, claim: Some(claim.into()) })
    }

    /// Whoever can write to a volume could otherwise have a job read its own Secrets into its output.
    fn check_inside(&self, key: &str) -> Result<()> {
        let is_outside = || self.root.join(key).canonicalize().is_ok_and(|real| !real.starts_with(&self.root));
        if self.claim.is_some() && is_outside() {
            let message = format!("{} leads out of its volume by a symbolic link; add it to `exclude`", self.url(key));
            return Err(Error::new(Reason::NotAllowed, message));
        }
        Ok(())
    }

    /// The error for a file or folder that cannot be read.
    fn unreadable(&self, key: &str, error: io::Error) -> Error {
        if self.claim.is_none() || error.kind() != ErrorKind::PermissionDenied {
            return error.downcast().unwrap_or_else(at(&self.root.join(key)));
        }
        let message = format!(
            "{} is not open to the job's user; in the cluster, set runAsUser or supplementalGroups in \
             podTemplate.spec.securityContext",
            self.url(key)
        );
        Error::new(Reason::AccessDenied, message)
    }

    fn create_staging_file(&self, key: &str) -> Result<(File, PathBuf)> {
        let folder = self.root.join(STAGING);
        fs::create_dir_all(&folder).map_err(at(&self.root))?;
        let path = folder.join(format!("{}.{}", staging_stem(key), random_tag()));
        Ok((File::create_new(&path).map_err(at(&path))?, path))
    }

    /// Writes `value` to a staging file, and lets `place` give it its name.
    fn write(&self, key: &str, value: &[u8], place: fn(&Path, &Path) -> io::Result<()>) -> Result<io::Result<()>> {
        let (mut file, path) = self.create_staging_file(key)?;
        let placed = file.write_all(value).and_then(|()| file.sync_data()).and_then(|()| self.place(&path, key, place));
        absent_is_none(fs::remove_file(&path)).map_err(at(&path))?;
        Ok(placed)
    }

    /// Gives the file at `from` the name `key`. Another process may remove the folder just made, since it is empty.
    fn place(&self, from: &Path, key: &str, place: fn(&Path, &Path) -> io::Result<()>) -> io::Result<()> {
        let target = self.root.join(key);
        let try_once = || target.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| place(from, &target));
        match try_once() {
            Err(error) if error.kind() == ErrorKind::NotFound && from.exists() => try_once(),
            placed => placed,
        }
    }

    fn staged_path(&self, staged: &Staged) -> PathBuf {
        self.root.join(STAGING).join(&staged.upload)
    }

    fn metadata(&self, key: &str) -> Result<Option<Metadata>> {
        absent_is_none(fs::metadata(self.root.join(key))).map_err(|error| self.unreadable(key, error))
    }
}

/// Keeps the start of the key in a staging file's name, so that uploads can be listed by prefix.
fn staging_stem(key: &str) -> String {
    key[..key.floor_char_boundary(100)].replace('/', "-")
}

fn at(path: &Path) -> impl Fn(io::Error) -> Error + '_ {
    move |error| {
        let reason = if error.kind() == ErrorKind::PermissionDenied { Reason::AccessDenied } else { Reason::IoError };
        Error::from_io(error, reason).about(path.display())
    }
}

fn absent_is_none<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(None),
        other => other.map(Some),
    }
}

/// Stands in for an ETag. A rename keeps it.
fn version(metadata: &Metadata) -> String {
    format!("{:x}-{:x}.{:x}", metadata.len(), metadata.mtime(), metadata.mtime_nsec())
}

fn object(key: String, metadata: &Metadata) -> Object {
    Object { key, size: metadata.len(), etag: version(metadata), may_be_archived: false }
}

fn tag(metadata: &Metadata) -> String {
    format!("{:x}-{}", metadata.ino(), version(metadata))
}

#[async_trait]
impl Store for LocalStore {
    fn url(&self, key: &str) -> String {
        match &self.claim {
            Some(claim) => format!("volume://{claim}/{key}"),
            None => self.root.join(key).display().to_string(),
        }
    }

    async fn region(&self) -> Option<String> {
        None
    }

    async fn list(&self, prefix: &str, visit: Visit<'_>) -> Result<()> {
        self.list_with_irregular(prefix, visit).await.map(drop)
    }

    async fn list_with_irregular(&self, prefix: &str, visit: Visit<'_>) -> Result<Irregular> {
        let mut irregular = Irregular::default();
        let folder = &prefix[..prefix.rfind('/').map_or(0, |slash| slash + 1)];
        let top = self.root.join(folder);
        if !self.has_folder(folder).await? {
            return Ok(irregular);
        }
        self.check_inside(folder)?;
        // Each path of the walk is `top` joined with more, and cutting bytes is far quicker than comparing components.
        let start = top.join("").as_os_str().len();
        let key_of = |path: &Path| {
            let below = path.as_os_str().as_encoded_bytes().get(start..).unwrap_or_default();
            [folder, &String::from_utf8_lossy(below)].concat()
        };
        let mut walk = walkdir::WalkDir::new(&top).min_depth(1).follow_links(true).into_iter();
        let mut steps = 0_u32;
        while let Some(entry) = walk.next() {
            // Whoever awaits a large listing gets a turn, as between the pages of S3.
            steps = steps.wrapping_add(1);
            if steps.is_multiple_of(1000) {
                tokio::task::yield_now().await;
            }
            let is_link = entry.as_ref().is_ok_and(walkdir::DirEntry::path_is_symlink);
            let (path, metadata) = match entry.and_then(|entry| Ok((entry.metadata()?, entry))) {
                Ok((metadata, entry)) => (entry.into_path(), Ok(metadata)),
                Err(error) => (error.path().unwrap_or(&top).to_owned(), Err(io::Error::from(error))),
            };
            let key = key_of(&path);
            let wanted = key.starts_with(prefix);
            let is_folder = metadata.as_ref().is_ok_and(Metadata::is_dir);
            // Most file systems have this folder, and only root may enter it.
            if is_folder && self.claim.is_some() && key == "lost+found" {
                walk.skip_current_dir();
                continue;
            }
            let metadata =
                metadata.and_then(|found| Ok(if is_link { self.check_inside(&key).map(|()| found)? } else { found }));
            if wanted && is_link {
                irregular.links.push(key.clone());
            }
            let answer = match &metadata {
                // The folder itself could not be read, or only a part of it.
                Err(_) if path == top => ControlFlow::Continue(true),
                Ok(metadata) if wanted && metadata.is_file() => {
                    if path.to_str().is_none() {
                        return Err(Error::new(
                            Reason::InvalidSpec,
                            format!("{key}: the name is not UTF-8; rename it"),
                        ));
                    }
                    visit(Listed::Object(object(key, metadata)))
                }
                Ok(metadata) if !metadata.is_dir() => {
                    irregular.special.extend(wanted.then_some(key));
                    continue;
                }
                // What cannot be read is offered as a folder, and is an error only if it is wanted.
                _ if wanted => visit(Listed::Folder(key + "/")),
                _ => ControlFlow::Continue(false),
            };
            match (answer, metadata) {
                (ControlFlow::Break(()), _) => break,
                (ControlFlow::Continue(false), _) if is_folder => walk.skip_current_dir(),
                // Only a name that has vanished since its folder was read is no error.
                (ControlFlow::Continue(true), Err(error))
                    if !matches!(absent_is_none(path.symlink_metadata()), Ok(None)) =>
                {
                    return Err(self.unreadable(&key_of(&path), error));
                }
                _ => {}
            }
        }
        Ok(irregular)
    }

    async fn has_folder(&self, key: &str) -> Result<bool> {
        Ok(self.metadata(key)?.is_some_and(|metadata| metadata.is_dir()))
    }

    async fn head(&self, key: &str) -> Result<Option<Object>> {
        match self.metadata(key)? {
            Some(file) if file.is_file() => Ok(Some(object(key.into(), &file))),
            Some(other) if !other.is_dir() => {
                let message =
                    format!("{} is a pipe or device, which cannot be split; save it as a file", self.url(key));
                Err(Error::new(Reason::InvalidSpec, message))
            }
            _ => Ok(None),
        }
    }

    fn open(&self, object: &Object, range: Range<u64>) -> Result<Box<dyn Read + Send>> {
        self.check_inside(&object.key)?;
        let file = absent_is_none(File::open(self.root.join(&object.key)))
            .map_err(|error| self.unreadable(&object.key, error))?;
        let file = file.ok_or_else(|| input_changed(&self.url(&object.key), "vanished"))?;
        Ok(Box::new(PinnedFile { file, url: self.url(&object.key), etag: object.etag.clone(), position: range.start }))
    }

    async fn fetch(&self, object: &Object) -> Result<Bytes> {
        let mut bytes = Vec::with_capacity(object.size as usize);
        self.open(object, 0..object.size)?.read_to_end(&mut bytes)?;
        Ok(bytes.into())
    }

    async fn get(&self, key: &str) -> Result<Option<Bytes>> {
        let path = self.root.join(key);
        Ok(absent_is_none(fs::read(&path)).map_err(at(&path))?.map(Bytes::from))
    }

    async fn put(&self, key: &str, value: Bytes) -> Result<()> {
        self.write(key, &value, |from, to| fs::rename(from, to))?.map_err(at(&self.root.join(key)))
    }

    async fn put_new(&self, key: &str, value: Bytes) -> Result<bool> {
        match self.write(key, &value, |from, to| fs::hard_link(from, to))? {
            Err(error) if error.kind() == ErrorKind::AlreadyExists && self.root.join(key).exists() => Ok(false),
            other => other.map(|()| true).map_err(at(&self.root.join(key))),
        }
    }

    async fn delete(&self, key: &str) -> Result<()> {
        let path = self.root.join(key);
        absent_is_none(fs::remove_file(&path)).map_err(at(&path))?;
        // As in S3, a folder goes with its last file.
        for folder in path.ancestors().skip(1).take_while(|folder| *folder != self.root) {
            if fs::remove_dir(folder).is_err() {
                break;
            }
        }
        Ok(())
    }

    fn upload(&self, key: &str) -> Result<Box<dyn Upload>> {
        let (file, path) = self.create_staging_file(key)?;
        Ok(Box::new(StagingFile { file, path, key: key.into(), finished: false }))
    }

    async fn publish(&self, staged: &Staged) -> Result<bool> {
        let target = self.root.join(&staged.key);
        match self.place(&self.staged_path(staged), &staged.key, |from, to| fs::rename(from, to)) {
            Err(error) if error.kind() == ErrorKind::NotFound => return self.is_published(staged).await,
            placed => placed.map_err(at(&target))?,
        }
        if let Some(folder) = target.parent() {
            File::open(folder).and_then(|folder| folder.sync_all()).map_err(at(folder))?;
        }
        Ok(true)
    }

    async fn is_published(&self, staged: &Staged) -> Result<bool> {
        Ok(self.metadata(&staged.key)?.is_some_and(|metadata| tag(&metadata) == staged.tag))
    }

    async fn is_staged(&self, staged: &Staged) -> Result<bool> {
        let path = self.staged_path(staged);
        path.try_exists().map_err(at(&path))
    }

    async fn abort(&self, staged: &Staged) -> Result<()> {
        let path = self.staged_path(staged);
        absent_is_none(fs::remove_file(&path)).map(drop).map_err(at(&path))
    }

    /// The keys are the shortened ones of the staging files' names. A ledger's record on its way is no upload.
    async fn unfinished(&self, prefix: &str) -> Result<Vec<Staged>> {
        let files = self.keys(&format!("{STAGING}/{}", staging_stem(prefix))).await?;
        let names = files.iter().map(|key| &key[STAGING.len() + 1..]).filter(|name| !name.starts_with(RECORD_STEM));
        let stem = |name: &str| name.rsplit_once('.').map_or(name, |(stem, _)| stem).to_owned();
        Ok(names.map(|name| Staged::unfinished(stem(name), name.into())).collect())
    }

    fn lists_foreign_uploads(&self) -> bool {
        false
    }
}

/// Checks after every read that the file is still the planned one.
struct PinnedFile {
    file: File,
    url: String,
    etag: String,
    position: u64,
}

impl Read for PinnedFile {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.file.read_at(buffer, self.position).map_err(at(self.url.as_ref()))?;
        if version(&self.file.metadata()?) != self.etag {
            return Err(input_changed(&self.url, "changed").into());
        }
        self.position += length as u64;
        Ok(length)
    }
}

struct StagingFile {
    file: File,
    path: PathBuf,
    key: String,
    finished: bool,
}

impl Write for StagingFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        Ok(self.file.write(bytes).map_err(at(&self.path))?)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Upload for StagingFile {
    fn finish(&mut self) -> Result<Staged> {
        let metadata = self.file.sync_data().and_then(|()| self.file.metadata()).map_err(at(&self.path))?;
        self.finished = true;
        let upload = self.path.file_name().unwrap_or_default().display().to_string();
        Ok(Staged { key: self.key.clone(), size: metadata.len(), upload, tag: tag(&metadata), etags: Vec::new() })
    }
}

impl Drop for StagingFile {
    fn drop(&mut self) {
        if !self.finished {
            // The job's end sweeps up what this leaves.
            let _ = fs::remove_file(&self.path);
        }
    }
}
