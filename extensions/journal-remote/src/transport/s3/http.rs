//! The HTTP client that `object_store` sends its requests through.

use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::{Extensions, Response};
use http_body_util::BodyExt;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse,
    HttpResponseBody, HttpService,
};
use object_store::{ClientConfigKey as Setting, ClientOptions};

use super::link::Attempt;
use super::reply::Rejection;
use super::tls;

/// How much is read of an error's body, and of a listing. A thousand keys take 1 MiB, unescaped.
const MAX_ERROR_BYTES: usize = 64 << 10;
const MAX_LISTING_BYTES: usize = 16 << 20;

type AnyError = Box<dyn Error + Send + Sync>;

/// Marks a request as ours. One without it is `object_store`'s own, for credentials, and is passed
/// through as it is.
#[derive(Clone)]
pub struct Watched {
    attempt: Arc<Attempt>,
    is_listing: bool,
}

impl Watched {
    pub fn object(attempt: &Arc<Attempt>) -> Extensions {
        Self { attempt: attempt.clone(), is_listing: false }.into_extensions()
    }

    /// For a request whose reply is to come back unparsed, as [`ListingXml`].
    pub fn listing(attempt: &Arc<Attempt>) -> Extensions {
        Self { attempt: attempt.clone(), is_listing: true }.into_extensions()
    }

    fn into_extensions(self) -> Extensions {
        let mut extensions = Extensions::new();
        extensions.insert(self);
        extensions
    }
}

/// The body of a listing. `object_store` fails a whole page for one key such as `a//b`, so it is
/// shown an empty page, and carries this along in the reply's extensions.
#[derive(Clone)]
pub struct ListingXml(pub Bytes);

#[derive(Debug)]
pub struct Connector {
    /// Whether `HTTPS_PROXY` and the like are heeded.
    pub system_proxy: bool,
}

impl HttpConnector for Connector {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        match self.client(options) {
            Ok(client) => Ok(HttpClient::new(Service(client))),
            Err(source) => Err(object_store::Error::Generic { store: "S3", source }),
        }
    }
}

impl Connector {
    fn client(&self, options: &ClientOptions) -> Result<reqwest::Client, AnyError> {
        let value = |setting| options.get_config_value(&setting);
        let duration = |setting| -> Result<Option<Duration>, AnyError> {
            let Some(text) = value(setting) else { return Ok(None) };
            Ok(Some(humantime::parse_duration(&text).map_err(|_| invalid(setting))?))
        };
        let is_on =
            |setting| parse_flag(&value(setting).unwrap_or_default()).ok_or(invalid(setting));
        let trust = tls::Trust {
            anything: is_on(Setting::AllowInvalidCertificates)?,
            system: !is_on(Setting::NoSystemCertificates)?,
            extra_pem: value(Setting::ProxyCaCertificate),
        };
        let agent = concat!("journal-remote/", env!("CARGO_PKG_VERSION"));
        let mut builder = reqwest::Client::builder()
            .tls_backend_preconfigured(tls::config(&trust)?)
            .https_only(!is_on(Setting::AllowHttp)?)
            .http1_only()
            .user_agent(value(Setting::UserAgent).as_deref().unwrap_or(agent))
            // A signature holds for one address only, so a redirect is reported, never followed.
            .redirect(reqwest::redirect::Policy::none())
            // Another crate's features may turn these on, and they would hide an object's size.
            .no_gzip()
            .no_brotli()
            .no_zstd()
            .no_deflate();
        // This would end a connection that waits for its turn behind a slow proxy.
        #[cfg(target_os = "linux")]
        {
            builder = builder.tcp_user_timeout(None);
        }
        if let Some(url) = value(Setting::ProxyUrl) {
            let excluded = value(Setting::ProxyExcludes);
            let excluded = excluded.and_then(|hosts| reqwest::NoProxy::from_string(&hosts));
            let proxy = reqwest::Proxy::all(url).map_err(|_| invalid(Setting::ProxyUrl))?;
            builder = builder.proxy(proxy.no_proxy(excluded));
        } else if !self.system_proxy {
            builder = builder.no_proxy();
        }
        if let Some(limit) = duration(Setting::Timeout)? {
            builder = builder.timeout(limit);
        }
        if let Some(limit) = duration(Setting::ConnectTimeout)? {
            builder = builder.connect_timeout(limit);
        }
        if let Some(limit) = duration(Setting::ReadTimeout)? {
            builder = builder.read_timeout(limit);
        }
        if let Some(limit) = duration(Setting::PoolIdleTimeout)? {
            builder = builder.pool_idle_timeout(limit);
        }
        if let Some(text) = value(Setting::PoolMaxIdlePerHost) {
            let most = text.parse().map_err(|_| invalid(Setting::PoolMaxIdlePerHost))?;
            builder = builder.pool_max_idle_per_host(most);
        }
        Ok(builder.build()?)
    }
}

fn invalid(setting: Setting) -> String {
    format!("AWS_{} is not valid", setting.as_ref().to_ascii_uppercase())
}

/// Reads a yes or a no in the spellings that `object_store` takes.
pub fn parse_flag(text: &str) -> Option<bool> {
    match text.to_ascii_lowercase().as_str() {
        "true" | "1" | "on" | "yes" | "y" => Some(true),
        "false" | "0" | "off" | "no" | "n" => Some(false),
        _ => None,
    }
}

#[derive(Debug)]
struct Service(reqwest::Client);

#[async_trait::async_trait]
impl HttpService for Service {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let Some(Watched { attempt, is_listing }) = request.extensions().get().cloned() else {
            return self.0.call(request).await;
        };
        let sender = attempt.clone();
        let request = request.map(|body| {
            reqwest::Body::wrap(body.map_frame(move |frame| {
                sender.sent(frame.data_ref().map_or(0, Bytes::len));
                frame
            }))
        });
        let request = request.try_into().map_err(network_error)?;
        let reply = Response::from(self.0.execute(request).await.map_err(network_error)?);
        attempt.received(0);
        let (mut head, body) = reply.into_parts();
        if !head.status.is_success() {
            // The status alone says enough, should the body be cut off.
            let body = read_up_to(MAX_ERROR_BYTES, body, &attempt).await.unwrap_or_default();
            return Err(final_error(Rejection::new(head.status.as_u16(), &head.headers, &body)));
        }
        if is_listing {
            head.extensions
                .insert(ListingXml(read_up_to(MAX_LISTING_BYTES, body, &attempt).await?));
            return Ok(Response::from_parts(head, "<ListBucketResult/>".to_owned().into()));
        }
        Ok(Response::from_parts(head, HttpResponseBody::new(body.map_err(network_error))))
    }
}

/// The body, or as much of it as has come once there are `limit` bytes.
async fn read_up_to(
    limit: usize,
    mut body: reqwest::Body,
    attempt: &Attempt,
) -> Result<Bytes, HttpError> {
    let mut bytes = Vec::new();
    while bytes.len() < limit
        && let Some(frame) = body.frame().await
    {
        let chunk = frame.map_err(network_error)?.into_data().unwrap_or_default();
        attempt.received(chunk.len());
        bytes.extend_from_slice(&chunk);
    }
    Ok(bytes.into())
}

fn network_error(error: reqwest::Error) -> HttpError {
    final_error(error.without_url())
}

/// An error of the kind that `object_store` does not retry, since `Link` decides that.
fn final_error(cause: impl Error + Send + Sync + 'static) -> HttpError {
    HttpError::new(HttpErrorKind::Unknown, cause)
}
