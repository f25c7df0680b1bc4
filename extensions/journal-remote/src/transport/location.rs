//! A remote's URL.

use std::path::PathBuf;

use object_store::path::Path as Key;
use url::Url;

use crate::error::{Error, Result};

/// A checked URL. It holds no credentials, so it is safe to show.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Location {
    /// Without a slash at its end.
    pub url: String,
    pub storage: Storage,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Storage {
    S3 { bucket: String, prefix: Key },
    Folder(PathBuf),
}

impl Location {
    /// An error never repeats `text`, in which someone may have put a password.
    pub fn parse(text: &str) -> Result<Self> {
        if ["/", "./", "../"].iter().any(|start| text.starts_with(start)) {
            return Self::of_path(text);
        }
        let refuse = |why: &str| {
            Error::InvalidSetting(format!(
                "the URL {why}; write s3://bucket/prefix, file:///path, or a path that starts with \
                 / or ./"
            ))
        };
        let url = Url::parse(text).map_err(|_| refuse("has no scheme or is malformed"))?;
        // A secret key with a slash in it ends the host early, and leaves its `@` in the path.
        let hides_login = url.port().is_some() || has_login(text);
        if hides_login || !url.username().is_empty() || url.password().is_some() {
            return Err(Error::InvalidSetting(
                "the URL may not hold credentials or a port; set AWS_ACCESS_KEY_ID, \
                 AWS_SECRET_ACCESS_KEY and AWS_ENDPOINT_URL instead"
                    .to_owned(),
            ));
        }
        if url.query().is_some() || url.fragment().is_some() {
            return Err(refuse("may not have a `?` or a `#`"));
        }
        let is_bucket = |name: &&str| {
            name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte))
        };
        let prefix = Key::from_url_path(url.path())
            .map_err(|_| refuse("has an empty or unprintable part in its path"))?;
        let storage = match url.scheme() {
            "s3" => {
                let bucket = url.host_str().filter(is_bucket);
                let bucket = bucket.ok_or_else(|| refuse("names no bucket"))?.to_owned();
                Storage::S3 { bucket, prefix }
            }
            // The parser would take `file:backup` for `/backup`.
            "file" => match url.to_file_path() {
                Ok(path) if text.contains(":/") => Storage::Folder(path),
                _ => return Err(refuse("is not an absolute path")),
            },
            _ => return Err(refuse("is of another kind")),
        };
        Ok(Self { url: url.as_str().trim_end_matches('/').to_owned(), storage })
    }

    /// A relative path is fixed now, so that it doesn't follow the working directory.
    fn of_path(text: &str) -> Result<Self> {
        let path =
            std::path::absolute(text).map_err(|error| Error::io("find the folder", error))?;
        let path = PathBuf::from_iter(path.components());
        Ok(Self { url: path.display().to_string(), storage: Storage::Folder(path) })
    }
}

/// Whether `text` reads as `scheme://name:password@…`, whatever the password holds.
fn has_login(text: &str) -> bool {
    let rest = text.split_once("://").map_or("", |(_, rest)| rest);
    rest.split('/').next().is_some_and(|authority| authority.contains(':')) && rest.contains('@')
}
