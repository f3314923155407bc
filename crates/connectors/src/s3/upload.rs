//! Streaming into a multipart upload, which stays invisible until someone completes it.

use std::collections::VecDeque;
use std::io::{self, Write};
use std::time::Duration;

use aws_sdk_s3::types::{CompletedMultipartUpload, CompletedPart, ServerSideEncryption, StorageClass};
use bytes::{Bytes, BytesMut};
use mapjob_model::{Error, Reason, Result};
use tokio::runtime::Handle;
use tokio_util::task::AbortOnDropHandle;

use super::content_type::content_type;
use super::fault::Fault;
use super::folder::{S3Store, TAG};
use super::request::QUICK;
use crate::store::random_tag;
use crate::{Staged, Store, Upload};

/// Parts that are held at once: one being filled, and the rest on their way.
const BUFFERS: usize = 3;
const MAX_PARTS: usize = 10_000;

/// S3's least, 5 MiB, for the first 29 GiB. Then it doubles every 500 parts, which reaches 1.2 TiB.
fn part_size(parts_before: usize, are_equal: bool) -> usize {
    (5 << 20) << if are_equal { 0 } else { parts_before.saturating_sub(5500) / 500 }
}

pub(super) struct MultipartUpload {
    store: S3Store,
    runtime: Handle,
    /// `upload` is empty until the first part is sent, and `etags` lacks the parts in `sending`.
    staged: Staged,
    filling: BytesMut,
    sending: VecDeque<AbortOnDropHandle<Result<(String, Bytes)>>>,
    /// Kept so that an upload that lacks a part can never be finished.
    failure: Option<Error>,
    finished: bool,
}

impl MultipartUpload {
    pub fn new(store: S3Store, key: &str) -> Self {
        Self {
            store,
            runtime: Handle::current(),
            staged: Staged { key: key.into(), size: 0, upload: String::new(), tag: random_tag(), etags: Vec::new() },
            filling: BytesMut::new(),
            sending: VecDeque::new(),
            failure: None,
            finished: false,
        }
    }

    fn parts(&self) -> usize {
        self.staged.etags.len() + self.sending.len()
    }

    fn part_size(&self) -> usize {
        part_size(self.parts(), self.store.client.needs_equal_parts)
    }

    /// Sends the buffer as a part, and waits until at most `still_sending` parts are on their way.
    fn send_part(&mut self, still_sending: usize) -> Result<()> {
        if self.failure.is_none() {
            self.failure = self.start_part().and_then(|()| self.wait(still_sending)).err();
        }
        self.failure.clone().map_or(Ok(()), Err)
    }

    fn start_part(&mut self) -> Result<()> {
        if self.parts() == MAX_PARTS {
            let most = if self.store.client.needs_equal_parts { "48 GiB" } else { "1.2 TiB" };
            let message = format!("{} is past {most}; lower splitSize", self.store.full_name(&self.staged.key));
            return Err(Error::new(Reason::LimitExceeded, message));
        }
        if self.staged.upload.is_empty() {
            self.staged.upload = self.runtime.block_on(self.store.create_upload(&self.staged))?;
        }
        let (store, key, upload) = (self.store.clone(), self.staged.key.clone(), self.staged.upload.clone());
        let (number, body) = (self.parts() as i32 + 1, std::mem::take(&mut self.filling).freeze());
        let task = async move { Ok((store.upload_part(&key, &upload, number, &body).await?, body)) };
        self.sending.push_back(AbortOnDropHandle::new(self.runtime.spawn(task)));
        Ok(())
    }

    fn wait(&mut self, still_sending: usize) -> Result<()> {
        while self.sending.len() > still_sending
            && let Some(part) = self.sending.pop_front()
        {
            let (etag, body) = self.runtime.block_on(part).map_err(io::Error::other)??;
            self.staged.etags.push(etag);
            self.filling = body.try_into_mut().unwrap_or_default();
            self.filling.clear();
        }
        Ok(())
    }
}

impl Write for MultipartUpload {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.filling.len() == self.part_size() {
            self.send_part(BUFFERS - 1)?;
        }
        let room = self.part_size() - self.filling.len();
        let taken = &bytes[..bytes.len().min(room)];
        // Pages that are reserved and never written cost nothing.
        self.filling.reserve(room);
        self.filling.extend_from_slice(taken);
        self.staged.size += taken.len() as u64;
        Ok(taken.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Upload for MultipartUpload {
    fn finish(&mut self) -> Result<Staged> {
        self.send_part(0)?;
        self.filling = BytesMut::new();
        self.finished = true;
        Ok(self.staged.clone())
    }
}

impl Drop for MultipartUpload {
    fn drop(&mut self) {
        self.sending.clear();
        if !self.finished && !self.staged.upload.is_empty() {
            let (store, staged) = (self.store.clone(), self.staged.clone());
            // Best effort: the job's end sweeps up what this leaves.
            self.runtime.spawn(async move { store.abort(&staged).await });
        }
    }
}

impl S3Store {
    pub(super) fn encryption(&self) -> Option<ServerSideEncryption> {
        self.client.kms_key_id.as_ref().map(|_| ServerSideEncryption::AwsKms)
    }

    async fn create_upload(&self, staged: &Staged) -> Result<String> {
        let request = self.client.sdk.create_multipart_upload().bucket(&self.bucket).key(self.full_key(&staged.key));
        let request = request.metadata(TAG, &staged.tag).set_content_type(content_type(&staged.key).map(String::from));
        // Whoever waits for `_SUCCESS` must be able to read it, which a class for archives would prevent.
        let class = self.client.storage_class.as_deref().filter(|_| staged.key != "_SUCCESS").map(StorageClass::from);
        let request = request.set_storage_class(class).set_server_side_encryption(self.encryption());
        let request = request.set_ssekms_key_id(self.client.kms_key_id.clone());
        let create = || async { request.clone().send().await?.upload_id.ok_or_else(|| Fault::broken("no upload id")) };
        self.send(QUICK, create).await.map_err(|fault| self.explain("writing", &staged.key, fault))
    }

    async fn upload_part(&self, key: &str, upload: &str, number: i32, body: &Bytes) -> Result<String> {
        let upload = || async {
            let request = self.client.sdk.upload_part().bucket(&self.bucket).key(self.full_key(key)).upload_id(upload);
            let request = request.part_number(number).set_content_md5(self.checksum(body)).body(body.clone().into());
            // Hashing the body for the signature would cost more than all the rest of the loop.
            let answer = request.customize().disable_payload_signing().send().await?;
            answer.e_tag.ok_or_else(|| Fault::broken("a part has no ETag"))
        };
        // A connection that takes under 100 KiB a second is taken for dead.
        let deadline = QUICK + Duration::from_secs(body.len() as u64 / (100 << 10));
        self.send(deadline, upload).await.map_err(|fault| self.explain("writing", key, fault))
    }

    pub(super) async fn complete_upload(&self, staged: &Staged) -> Result<bool> {
        let parts =
            (1..).zip(&staged.etags).map(|(n, etag)| CompletedPart::builder().part_number(n).e_tag(etag).build());
        let request = self.client.sdk.complete_multipart_upload().bucket(&self.bucket).key(self.full_key(&staged.key));
        let request = request
            .upload_id(&staged.upload)
            .multipart_upload(CompletedMultipartUpload::builder().set_parts(Some(parts.collect())).build());
        match self.send_slow(&staged.key, || request.clone().send()).await {
            Ok(_) => Ok(true),
            Err(fault) if fault.is_absent() || fault.code == "InvalidPart" => {
                // Someone else may be completing it at this moment.
                for pause in [0, 200, 800] {
                    tokio::time::sleep(Duration::from_millis(pause)).await;
                    if self.is_published(staged).await? {
                        return Ok(true);
                    }
                }
                Ok(false)
            }
            Err(fault) => Err(self.explain("publishing", &staged.key, fault)),
        }
    }

    /// Listing an upload's parts takes a right that writing does not. Without it, an empty part is sent, which the
    /// completion leaves out.
    pub(super) async fn has_upload(&self, staged: &Staged) -> Result<bool> {
        let key = self.full_key(&staged.key);
        let list = self.client.sdk.list_parts().bucket(&self.bucket).key(&key).upload_id(&staged.upload).max_parts(1);
        let mut answer = self.send(QUICK, || list.clone().send()).await.map(drop);
        if answer.as_ref().is_err_and(|fault| fault.status == Some(403)) && staged.etags.len() < MAX_PARTS {
            let part = || self.client.sdk.upload_part().bucket(&self.bucket).key(&key).upload_id(&staged.upload);
            answer = self.send(QUICK, || part().part_number(MAX_PARTS as i32).content_length(0).send()).await.map(drop);
        }
        match answer {
            Err(fault) if fault.is_absent() => Ok(false),
            other => {
                other.map(|()| true).map_err(|fault| self.explain("looking for the upload of", &staged.key, fault))
            }
        }
    }

    pub(super) async fn abort_upload(&self, key: &str, upload: &str) -> Result<()> {
        let request = self.client.sdk.abort_multipart_upload().bucket(&self.bucket).key(self.full_key(key));
        match self.send(QUICK, || request.clone().upload_id(upload).send()).await {
            Err(fault) if !fault.is_absent() => Err(self.explain("aborting the upload of", key, fault)),
            _ => Ok(()),
        }
    }

    pub(super) async fn unfinished_uploads(&self, prefix: &str) -> Result<Vec<Staged>> {
        let mut uploads = self.list_uploads(prefix, true).await?;
        if self.client.endpoint.is_some() {
            // MinIO lists uploads by exact key or for the whole bucket, never by folder.
            match self.list_uploads(prefix, false).await {
                Err(error) if error.reason == Reason::AccessDenied => {}
                more => uploads.extend(more?),
            }
            uploads.sort_unstable();
            uploads.dedup();
        }
        Ok(uploads.into_iter().map(|(key, upload)| Staged::unfinished(key, upload)).collect())
    }

    async fn list_uploads(&self, prefix: &str, server_filters: bool) -> Result<Vec<(String, String)>> {
        let full_prefix = self.full_key(prefix);
        let request = self.client.sdk.list_multipart_uploads().bucket(&self.bucket);
        let mut request = request.set_prefix(server_filters.then(|| full_prefix.clone()));
        let mut uploads = Vec::new();
        loop {
            let page = self.send(QUICK, || request.clone().send()).await;
            let page = page.map_err(|fault| self.explain("listing the uploads of", prefix, fault))?;
            uploads.extend(page.uploads().iter().filter_map(|upload| {
                let key = upload.key().filter(|key| key.starts_with(&full_prefix))?;
                Some((key[self.root.len()..].to_owned(), upload.upload_id()?.to_owned()))
            }));
            if page.is_truncated != Some(true) || page.next_upload_id_marker == *request.get_upload_id_marker() {
                return Ok(uploads);
            }
            request = request.set_key_marker(page.next_key_marker).set_upload_id_marker(page.next_upload_id_marker);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parts_grow_so_that_a_large_object_fits() {
        let total: u64 = (0..MAX_PARTS).map(|part| part_size(part, false) as u64).sum();
        assert_eq!((total * 10) >> 40, 12);
        assert_eq!([part_size(5999, false), part_size(MAX_PARTS - 1, true)], [5 << 20; 2]);
    }
}
