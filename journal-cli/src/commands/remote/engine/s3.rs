//! Setting up an S3 client from the environment, and putting its errors into safe words.

use std::error::Error;
use std::time::Duration;

use journal_core::ErrorKind;
use object_store::aws::{AmazonS3, AmazonS3Builder, AmazonS3ConfigKey as Setting};
use object_store::client::HttpError;
use object_store::{BackoffConfig, ClientConfigKey, ClientOptions, RetryConfig};
use url::{Host, Url};

use crate::failure::{Failure, Result};

/// The S3 error codes that a message may repeat, with the failure's name and what to do. A reply's
/// other text never reaches a message: servers echo keys, tokens and signatures in theirs.
const REFUSALS: [(&str, &str, &str); 9] = [
    ("NoSuchBucket", "no_such_bucket", "check the bucket's name, or create it"),
    ("InvalidAccessKeyId", DENIED, "check AWS_ACCESS_KEY_ID"),
    ("SignatureDoesNotMatch", DENIED, "check AWS_SECRET_ACCESS_KEY"),
    ("ExpiredToken", DENIED, "renew the credentials"),
    ("InvalidToken", DENIED, "check AWS_SESSION_TOKEN"),
    ("InvalidTokenId", DENIED, "check AWS_SESSION_TOKEN"),
    ("AuthorizationHeaderMalformed", DENIED, "check AWS_REGION"),
    ("RequestTimeTooSkewed", DENIED, "set this machine's clock"),
    ("NotImplemented", "unsupported_remote", "use a server that supports `If-None-Match: *`"),
];
const DENIED: &str = "access_denied";

/// Makes a client, without a request. Unless `ask_the_cloud`, it has the environment's keys or
/// there is none, so that no other source of credentials is ever consulted.
pub fn connect(bucket: &str, ask_the_cloud: bool) -> Result<AmazonS3> {
    // A fixed timeout would cut off a large object on a slow link, so `Bucket` keeps its own.
    let options = ClientOptions::new().with_timeout_disabled();
    let backoff = BackoffConfig { max_backoff: Duration::from_secs(1), ..Default::default() };
    let retry = RetryConfig { backoff, max_retries: 3, retry_timeout: Duration::from_secs(10) };
    let mut builder = AmazonS3Builder::new().with_client_options(options).with_retry(retry);
    for (name, value) in variables() {
        let Ok(setting) = name.to_ascii_lowercase().parse() else { continue };
        let is_sent = matches!(
            setting,
            Setting::AccessKeyId | Setting::Token | Setting::Region | Setting::DefaultRegion
        );
        if is_sent && !value.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err(Failure::usage(format!("{name} has a space or a line break; remove it")));
        }
        builder = builder.with_config(setting, value);
    }
    let has = |setting| builder.get_config_value(&setting).is_some();
    let has_keys = match (has(Setting::AccessKeyId), has(Setting::SecretAccessKey)) {
        (true, true) => true,
        (false, false) if ask_the_cloud => false,
        _ => {
            return Err(Failure::new(
                ErrorKind::Invalid,
                "no_credentials",
                "S3 needs credentials: set both AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or \
                 neither and pass --instance-credentials to use this machine's role",
            ));
        }
    };
    if bucket.ends_with("--x-s3") {
        return Err(Failure::new(
            ErrorKind::Invalid,
            "unsupported_remote",
            "a directory bucket lists keys in no order; use a general purpose bucket",
        ));
    }
    if is_plain_http(&builder)? {
        builder = builder.with_allow_http(true);
        if has_keys {
            // Loading them takes longer than a small push, and fails where there are none.
            let no_roots = Setting::Client(ClientConfigKey::NoSystemCertificates);
            builder = builder.with_config(no_roots, "true");
        }
    }
    // An error means that it is installed already.
    #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but builds in seconds")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    builder.with_bucket_name(bucket).build().map_err(|error| {
        let cause =
            without_values(causes(&error).last().map(ToString::to_string).unwrap_or_default());
        Failure::usage(format!("could not set up S3: {cause}; check the AWS_* variables"))
    })
}

fn variables() -> impl Iterator<Item = (String, String)> {
    std::env::vars_os()
        .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)))
        .filter(|(name, value)| name.starts_with("AWS_") && !value.is_empty())
}

/// Checks the endpoint, if one is set, and says whether it goes without TLS.
fn is_plain_http(builder: &AmazonS3Builder) -> Result<bool> {
    let setting = |setting| builder.get_config_value(&setting);
    let Some(text) = setting(Setting::S3Endpoint).or_else(|| setting(Setting::Endpoint)) else {
        return Ok(false);
    };
    let is_bare = |url: &Url| {
        matches!(url.scheme(), "http" | "https")
            && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b":/._-[]".contains(&byte))
    };
    let url = Url::parse(&text).ok().filter(is_bare).ok_or_else(|| {
        Failure::usage("AWS_ENDPOINT_URL must be like https://host:port, with no credentials in it")
    })?;
    let is_loopback = match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        host => host == Some(Host::Domain("localhost")),
    };
    let allowed = setting(Setting::Client(ClientConfigKey::AllowHttp)).is_some_and(|value| {
        ["true", "1", "on", "yes", "y"].contains(&value.to_ascii_lowercase().as_str())
    });
    match url.scheme() {
        "http" if !is_loopback && !allowed => Err(Failure::usage(
            "AWS_ENDPOINT_URL is not encrypted; use https, or set AWS_ALLOW_HTTP=true",
        )),
        scheme => Ok(scheme == "http"),
    }
}

fn causes<'a>(error: &'a (dyn Error + 'static)) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    std::iter::successors(Some(error), |&error| error.source())
}

/// `text` with the name of each `AWS_*` variable in place of its value. Very short values are no
/// secrets, and would match within words.
fn without_values(text: String) -> String {
    let secrets = variables().filter(|(_, value)| value.len() >= 6);
    secrets.fold(text, |text, (name, value)| text.replace(&value, &format!("${name}")))
}

/// Says why a request failed. The name is `io` if trying again may help.
pub fn explain(error: &object_store::Error) -> Failure {
    if let Some(transport) = causes(error).find(|cause| cause.is::<HttpError>()) {
        let cause = causes(transport).last().map(ToString::to_string).unwrap_or_default();
        let advice = "check the network and AWS_ENDPOINT_URL, then try again";
        return Failure::new(
            ErrorKind::System,
            "io",
            format!("{}; {advice}", without_values(cause)),
        );
    }
    // The type that holds the status and the reply is private, so they are found in its text.
    let text = error.to_string();
    let is_given = |code: &str| text.contains(&format!("<Code>{code}</Code>"));
    if let Some((code, name, advice)) = REFUSALS.iter().find(|(code, ..)| is_given(code)) {
        return Failure::new(
            ErrorKind::Invalid,
            name,
            format!("the server answered {code}; {advice}"),
        );
    }
    let status = text.split_once("status code: ").and_then(|(_, rest)| rest.get(..3)?.parse().ok());
    let (name, advice) = match status {
        Some(401_u16 | 403) => {
            (DENIED, "check that the credentials allow ListBucket, GetObject and PutObject")
        }
        Some(408 | 429 | 500..) => ("io", "try again later"),
        _ => ("io", "check AWS_ENDPOINT_URL and AWS_REGION"),
    };
    let answer = status.map_or("something unexpected".to_owned(), |it| format!("status {it}"));
    let kind = if name == DENIED { ErrorKind::Invalid } else { ErrorKind::System };
    Failure::new(kind, name, format!("the server answered with {answer}; {advice}"))
}
