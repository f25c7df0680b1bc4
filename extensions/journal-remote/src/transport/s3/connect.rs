//! Checking the settings, and making an S3 client of them.

use std::time::Duration;

use object_store::aws::{AmazonS3, AmazonS3Builder, AmazonS3ConfigKey as Setting};
use object_store::{BackoffConfig, ClientConfigKey, ClientOptions, RetryConfig};
use url::{Host, Url};

use super::http::{Connector, parse_flag};
use super::reply::root_cause;
use crate::error::{Error, Result};
use crate::settings::{Settings, key_of};

/// Makes a client, without a request, and returns it with text that tells its server and bucket
/// from others. Unless the settings allow instance credentials, they must have keys, so that no
/// other source of credentials is ever consulted.
pub fn connect(bucket: &str, settings: &Settings) -> Result<(AmazonS3, String)> {
    let mut builder = configure(settings)?;
    let has = |setting| builder.get_config_value(&setting).is_some();
    let has_keys = match (has(Setting::AccessKeyId), has(Setting::SecretAccessKey)) {
        (true, true) => true,
        (false, false) if settings.instance_credentials => false,
        _ => return Err(Error::NoCredentials),
    };
    if bucket.ends_with("--x-s3") {
        let message = "a directory bucket lists keys in no order; use a general purpose bucket";
        return Err(Error::Unsupported(message.to_owned()));
    }
    let endpoint = endpoint(&builder)?;
    if endpoint.as_ref().is_some_and(|url| url.scheme() == "http") {
        builder = builder.with_allow_http(true);
        if has_keys {
            // Loading them takes longer than a small push, and fails where there are none.
            let no_roots = Setting::Client(ClientConfigKey::NoSystemCertificates);
            builder = builder.with_config(no_roots, "true");
        }
    }
    let store = builder.with_bucket_name(bucket).build().map_err(|error| {
        let cause = root_cause(&error, settings);
        Error::InvalidSetting(format!("could not set up S3: {cause}; check the AWS_* variables"))
    })?;
    Ok((store, format!("{} {bucket}", endpoint.as_ref().map_or("aws", Url::as_str))))
}

fn configure(settings: &Settings) -> Result<AmazonS3Builder> {
    // A fixed timeout would cut off a working but slow link, so `Link` watches for silence instead.
    let options = ClientOptions::new().with_timeout_disabled().with_connect_timeout_disabled();
    // These retries are for credentials, and for resuming a download that was cut off.
    let backoff = BackoffConfig { max_backoff: Duration::from_secs(1), ..Default::default() };
    let retry = RetryConfig { backoff, max_retries: 3, retry_timeout: Duration::from_secs(10) };
    let mut builder = AmazonS3Builder::new()
        .with_client_options(options)
        .with_retry(retry)
        // Every server can delete one object, and not all can delete many at once.
        .with_disable_bulk_delete(true)
        .with_http_connector(Connector { system_proxy: settings.system_proxy });
    for (name, value) in &settings.values {
        let refuse = |why: &str| Err(Error::InvalidSetting(format!("{name} {why}")));
        let Some(setting) = key_of(name) else { return refuse("is not a setting of S3") };
        let is_region = matches!(setting, Setting::Region | Setting::DefaultRegion);
        let is_in_a_header = is_region || matches!(setting, Setting::AccessKeyId | Setting::Token);
        if is_in_a_header && !value.bytes().all(|byte| byte.is_ascii_graphic()) {
            return refuse("has a space or a line break; remove it");
        }
        // A region becomes part of a host's name.
        if is_region && !has_only(value, "._-") {
            return refuse("is not a region's name, such as eu-west-1");
        }
        builder = builder.with_config(setting, value);
    }
    Ok(builder)
}

/// The checked endpoint, if one is set.
fn endpoint(builder: &AmazonS3Builder) -> Result<Option<Url>> {
    let setting = |setting| builder.get_config_value(&setting);
    let Some(text) = setting(Setting::S3Endpoint).or_else(|| setting(Setting::Endpoint)) else {
        return Ok(None);
    };
    let refuse = |why: &str| Err(Error::InvalidSetting(format!("AWS_ENDPOINT_URL {why}")));
    let url = match Url::parse(&text) {
        Ok(url) if matches!(url.scheme(), "http" | "https") && has_only(&text, ":/._-[]") => url,
        _ => return refuse("must be like https://host:port, with no credentials in it"),
    };
    let is_loopback = match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        host => host == Some(Host::Domain("localhost")),
    };
    let allows_http = setting(Setting::Client(ClientConfigKey::AllowHttp))
        .is_some_and(|value| parse_flag(&value) == Some(true));
    if url.scheme() == "http" && !is_loopback && !allows_http {
        return refuse("is not encrypted; use https, or set AWS_ALLOW_HTTP=true");
    }
    Ok(Some(url))
}

/// Whether `text` has only ASCII letters, digits and these `marks`.
fn has_only(text: &str, marks: &str) -> bool {
    text.chars().all(|char| char.is_ascii_alphanumeric() || marks.contains(char))
}
