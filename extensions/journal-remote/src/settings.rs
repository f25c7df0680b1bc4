//! How to reach a remote.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use object_store::aws::AmazonS3ConfigKey;

/// How to reach S3. A folder needs no settings.
///
/// The default has no credentials, and takes neither them nor a proxy from the environment.
///
/// ```
/// let settings = journal_remote::Settings::default()
///     .set("AWS_ACCESS_KEY_ID", "my-key-id")
///     .set("AWS_SECRET_ACCESS_KEY", "my-secret")
///     .set("AWS_REGION", "eu-west-1");
/// assert!(!format!("{settings:?}").contains("my-secret"));
/// ```
#[derive(Clone)]
#[must_use]
pub struct Settings {
    /// The values, by the names that they have as environment variables.
    pub(crate) values: BTreeMap<String, String>,
    pub(crate) system_proxy: bool,
    pub(crate) instance_credentials: bool,
    pub(crate) timeout: Duration,
    pub(crate) page_size: usize,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            values: BTreeMap::new(),
            system_proxy: false,
            instance_credentials: false,
            timeout: Duration::from_secs(15),
            page_size: 1000,
        }
    }
}

impl Settings {
    /// The `AWS_*` variables of the environment, and the proxy that `HTTPS_PROXY` and the like name.
    pub fn from_env() -> Self {
        let mut settings = Self { system_proxy: true, ..Self::default() };
        for (name, value) in std::env::vars_os() {
            if let (Some(name), Some(value)) = (name.to_str(), value.to_str())
                && name.starts_with("AWS_")
                && key_of(name).is_some()
            {
                settings = settings.set(name, value);
            }
        }
        settings
    }

    /// Sets a value by the name of its environment variable, such as `AWS_ENDPOINT_URL`. An empty
    /// value unsets it. [`Remote::connect`](crate::Remote::connect) refuses an unknown name.
    pub fn set(mut self, name: &str, value: &str) -> Self {
        let name = name.to_ascii_uppercase();
        if value.is_empty() {
            self.values.remove(&name);
        } else {
            self.values.insert(name, value.to_owned());
        }
        self
    }

    /// With `true` and no keys, the cloud is asked for the role of this instance, task or pod.
    pub fn instance_credentials(self, instance_credentials: bool) -> Self {
        Self { instance_credentials, ..self }
    }

    /// Sets how long S3 may be silent before a request is tried again. The default is 15 s. It does
    /// not limit a transfer that is getting anywhere, however slowly.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// Sets how many sessions [`Remote::list`](crate::Remote::list) asks S3 for at a time, from 1 to 1000, which is the default.
    pub fn page_size(self, sessions: usize) -> Self {
        Self { page_size: sessions.clamp(1, 1000), ..self }
    }

    /// `text` with the name of each setting in place of its value. Very short values are no secrets,
    /// and would match within words.
    pub(crate) fn hide_values(&self, mut text: String) -> String {
        for (name, value) in &self.values {
            if value.len() >= 6 {
                text = text.replace(value, &format!("${name}"));
            }
        }
        text
    }
}

/// The S3 client's setting of this name, if it has one.
pub(crate) fn key_of(name: &str) -> Option<AmazonS3ConfigKey> {
    name.to_ascii_lowercase().parse().ok()
}

/// Shows which values are set, but none of them.
impl fmt::Debug for Settings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Settings").field("set", &self.values.keys()).finish_non_exhaustive()
    }
}
