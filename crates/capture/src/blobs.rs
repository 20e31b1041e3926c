//! Large objects, each stored once under the hash of its content.

use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::error::{Result, failed_to};
use crate::files;

pub(crate) const BLOBS_FOLDER: &str = "blobs";

/// The SHA-256 of a blob's content, in hexadecimal.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct BlobId(String);

impl BlobId {
    fn of(content: &[u8]) -> Self {
        Self(Sha256::digest(content).iter().map(|byte| format!("{byte:02x}")).collect())
    }

    /// `None` unless the id is hexadecimal. It comes from a manifest, and must not lead out of the capture.
    fn path_in(&self, capture: &Path) -> Option<PathBuf> {
        let is_hexadecimal = self.0.bytes().all(|byte| byte.is_ascii_hexdigit());
        is_hexadecimal.then(|| capture.join(BLOBS_FOLDER).join(&self.0))
    }
}

pub(crate) fn store(capture: &Path, content: &[u8]) -> Result<BlobId> {
    let id = BlobId::of(content);
    let path = id.path_in(capture).expect("the id was just made");
    // Several processes may store the same blob at once, so each writes under a name of its own.
    let unfinished = path.with_extension(format!("{}.part", std::process::id()));
    if !path.exists() {
        let stored = fs::create_dir_all(capture.join(BLOBS_FOLDER))
            .and_then(|()| files::replace(&path, &unfinished, content));
        stored.map_err(failed_to("write", &path))?;
    }
    Ok(id)
}

/// `None` if the blob is missing or its content has changed.
pub(crate) fn load(capture: &Path, id: &BlobId) -> Option<Vec<u8>> {
    let content = files::read_regular(&id.path_in(capture)?).ok()?;
    (BlobId::of(&content) == *id).then_some(content)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn equal_content_is_stored_once_and_changed_content_is_refused() {
        let capture = tempfile::tempdir().unwrap();
        let id = store(capture.path(), b"abc").unwrap();
        assert!(id.0.starts_with("ba7816bf8f01cfea"), "the SHA-256 of `abc`, from FIPS 180");
        assert_eq!(store(capture.path(), b"abc").unwrap(), id);
        assert_eq!(fs::read_dir(capture.path().join(BLOBS_FOLDER)).unwrap().count(), 1);
        assert_eq!(load(capture.path(), &id).unwrap(), b"abc");

        fs::write(id.path_in(capture.path()).unwrap(), b"abd").unwrap();
        assert_eq!(load(capture.path(), &id), None);
        assert_eq!(BlobId("../manifest.json".into()).path_in(capture.path()), None);
    }
}
