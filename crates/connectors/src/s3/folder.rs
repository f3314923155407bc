//! A folder of a bucket, and the names of its objects.

use super::client::Client;

/// The metadata key that holds [`Staged::tag`].
pub(super) const TAG: &str = "mapjob-upload";

/// A folder of a bucket.
#[derive(Clone)]
pub struct S3Store {
    pub(super) client: Client,
    pub(super) bucket: String,
    /// Empty, or ends with a slash.
    pub(super) root: String,
}

impl S3Store {
    pub fn new(client: Client, bucket: &str, folder: &str) -> Self {
        let slash = if folder.is_empty() || folder.ends_with('/') { "" } else { "/" };
        Self { client, bucket: bucket.into(), root: format!("{folder}{slash}") }
    }

    pub(super) fn full_key(&self, key: &str) -> String {
        format!("{}{key}", self.root)
    }

    pub(super) fn full_name(&self, key: &str) -> String {
        format!("s3://{}/{}{key}", self.bucket, self.root)
    }
}
