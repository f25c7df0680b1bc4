//! What a failed request means, in words that are safe to show.
//!
//! Servers echo keys, tokens and signatures in their replies. So a message takes from one only its
//! status, an error code that is listed here, and what has the shape of a region's name.

use std::error::Error;

use http::HeaderMap;
use object_store::client::HttpError;

use crate::error::RequestError::{
    self, AccessDenied, NoSuchBucket, Refused, Unavailable, Unsupported, WrongRegion,
};
use crate::settings::Settings;

/// What kind of failure a reply is, and what to do about it.
type Meaning = (fn(String) -> RequestError, &'static str);

const ELSEWHERE: Meaning = (WrongRegion, "check AWS_REGION and AWS_ENDPOINT_URL");
const PASSING: Meaning = (Unavailable, "try again later");
const FORBIDDEN: Meaning = (
    AccessDenied,
    "check that the credentials allow ListBucket, GetObject and PutObject, \
     and DeleteObject to replace or remove",
);
const UNIMPLEMENTED: Meaning = (Unsupported, "use a server that supports `If-None-Match: *`");
const OTHER: Meaning = (Refused, "check the URL, the AWS_* settings and the bucket's rules");

/// The S3 error codes that say more than their status does.
const CODES: [(&str, Meaning); 21] = [
    ("NoSuchBucket", (NoSuchBucket, "check the bucket's name, or create it")),
    ("InvalidBucketName", (NoSuchBucket, "check the bucket's name")),
    ("InvalidAccessKeyId", (AccessDenied, "check AWS_ACCESS_KEY_ID")),
    ("SignatureDoesNotMatch", (AccessDenied, "check AWS_SECRET_ACCESS_KEY")),
    ("ExpiredToken", (AccessDenied, "renew the credentials")),
    ("TokenRefreshRequired", (AccessDenied, "renew the credentials")),
    ("InvalidToken", (AccessDenied, "check AWS_SESSION_TOKEN")),
    ("InvalidTokenId", (AccessDenied, "check AWS_SESSION_TOKEN")),
    ("RequestTimeTooSkewed", (AccessDenied, "set this machine's clock")),
    ("PermanentRedirect", ELSEWHERE),
    ("AuthorizationHeaderMalformed", ELSEWHERE),
    ("IllegalLocationConstraintException", ELSEWHERE),
    ("IncorrectEndpoint", ELSEWHERE),
    ("InvalidRegion", ELSEWHERE),
    ("InvalidRegionName", ELSEWHERE),
    ("NotImplemented", UNIMPLEMENTED),
    ("RequestTimeout", PASSING),
    ("IncompleteBody", PASSING),
    ("SlowDown", PASSING),
    ("OperationAborted", PASSING),
    ("ConditionalRequestConflict", PASSING),
];

/// The safe parts of a reply that is no success.
#[derive(Debug, thiserror::Error)]
#[error("status {status}")]
pub struct Rejection {
    status: u16,
    code: Option<(&'static str, Meaning)>,
    /// Where the server says that the bucket is.
    region: Option<String>,
}

impl Rejection {
    pub fn new(status: u16, headers: &HeaderMap, body: &[u8]) -> Self {
        let body = String::from_utf8_lossy(body);
        let code = between(&body, "<Code>", "</Code>");
        let region = headers.get("x-amz-bucket-region").and_then(|value| value.to_str().ok());
        let region = region.or_else(|| between(&body, "<Region>", "</Region>"));
        Self {
            status,
            code: CODES.into_iter().find(|(known, _)| Some(*known) == code),
            region: region.filter(|region| looks_like_a_region(region)).map(str::to_owned),
        }
    }

    /// The reply that caused `error`, if one did.
    pub fn behind(error: &object_store::Error) -> Option<&Self> {
        causes(error).find_map(|cause| cause.downcast_ref())
    }

    /// Whether the object that was to be read is not there.
    pub fn is_no_such_key(&self) -> bool {
        self.status == 404 && self.code.is_none()
    }

    /// Whether the object that was to be created is there already. Servers differ in how they say so.
    pub fn is_key_taken(&self) -> bool {
        matches!(self.status, 304 | 409 | 412) && self.code.is_none()
    }

    fn explain(&self) -> RequestError {
        let (answer, (kind, advice)) = match self.code {
            Some((code, meaning)) => (code.to_owned(), meaning),
            None => (format!("with status {}", self.status), self.meaning_of_status()),
        };
        match (kind(format!("the server answered {answer}; {advice}")), &self.region) {
            (WrongRegion(_), Some(region)) => WrongRegion(format!(
                "the server answered {answer}, and says that the bucket is in {region}; {advice}"
            )),
            (error, _) => error,
        }
    }

    fn meaning_of_status(&self) -> Meaning {
        match self.status {
            300..=399 => ELSEWHERE,
            401 | 403 => FORBIDDEN,
            501 => UNIMPLEMENTED,
            // 499 is a proxy's "the client went away".
            408 | 429 | 499.. => PASSING,
            _ => OTHER,
        }
    }
}

/// Says why a request failed.
pub fn explain(error: &object_store::Error, settings: &Settings) -> RequestError {
    if let Some(rejection) = Rejection::behind(error) {
        return rejection.explain();
    }
    if causes(error).any(|cause| cause.is::<HttpError>()) {
        let advice = "check the network, AWS_REGION and AWS_ENDPOINT_URL, then try again";
        return Unavailable(format!("{}; {advice}", root_cause(error, settings)));
    }
    if let object_store::Error::NotImplemented { .. } = error {
        return Unsupported(
            "a push needs conditional writes; unset AWS_CONDITIONAL_PUT".to_owned(),
        );
    }
    // This leaves `object_store`'s own requests for credentials, whose status is only in the text.
    let text = error.to_string();
    let status = text.split_once("status code: ").and_then(|(_, rest)| rest.get(..3)?.parse().ok());
    match status {
        Some(status) => Rejection::new(status, &HeaderMap::new(), text.as_bytes()).explain(),
        None => unexpected(),
    }
}

/// The error for a success whose headers or body are not those of S3.
pub fn unexpected() -> RequestError {
    let advice = "check AWS_ENDPOINT_URL and AWS_REGION";
    Unavailable(format!("the server answered with something unexpected; {advice}"))
}

/// The innermost cause of `error`, without the value of any setting.
pub fn root_cause(error: &object_store::Error, settings: &Settings) -> String {
    settings.hide_values(causes(error).last().map(ToString::to_string).unwrap_or_default())
}

fn causes<'a>(error: &'a (dyn Error + 'static)) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    std::iter::successors(Some(error), |&error| error.source())
}

fn between<'a>(text: &'a str, start: &str, end: &str) -> Option<&'a str> {
    Some(text.split_once(start)?.1.split_once(end)?.0)
}

/// Whether `text` is like `eu-west-1` or `us-gov-east-1`.
fn looks_like_a_region(text: &str) -> bool {
    let Some((words, number)) = text.rsplit_once('-') else { return false };
    text.len() <= 24
        && number.parse::<u8>().is_ok()
        && words.contains('-')
        && words.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'-')
}
