//! Sends the requests of one fetch, each within the rules for where it may go and what it may carry.

use std::{
    error::Error,
    io::{self, Read},
    iter,
    time::Duration,
};

use bytes::{Buf, Bytes};
use fleetward_model::artifact::{Location, Reach, Request, Sha256, Url, is_loopback};
use reqwest::{
    Certificate, Client, Response, StatusCode,
    header::{ACCEPT, AUTHORIZATION, HeaderValue, LOCATION, WWW_AUTHENTICATE},
    redirect,
};
use tokio::{
    runtime::Handle,
    task::spawn_blocking,
    time::{Instant, timeout_at},
};

/// Of a file, or of all the layers of an OCI artifact.
pub(crate) const MAX_DOWNLOAD_BYTES: usize = 16 << 20;
const MAX_REDIRECTS: usize = 5;
/// For all of one artifact's requests.
pub(crate) const DEADLINE: Duration = Duration::from_mins(2);
const SILENCE: Duration = Duration::from_secs(20);
const USER_AGENT: &str = concat!("fleetward/", env!("CARGO_PKG_VERSION"));

/// One fetch.
pub(crate) struct Session<'a> {
    pub request: &'a Request,
    reach: &'a Reach,
    client: Client,
}

/// An answer that is no redirect.
pub(crate) struct Answer {
    response: Response,
    had_login: bool,
}

impl<'a> Session<'a> {
    pub async fn new(request: &'a Request, reach: &'a Reach) -> Result<Self, String> {
        if !reach.includes(&request.location) {
            return Err(format!(
                "{} is not among the tenant's sources",
                request.location
            ));
        }
        // reqwest uses the process's provider. An error means that one is installed already.
        #[allow(
            deprecated,
            reason = "ring is the only provider that the workspace compiles in"
        )]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let mut builder = Client::builder()
            .redirect(redirect::Policy::none())
            .connect_timeout(SILENCE)
            .read_timeout(SILENCE)
            .user_agent(USER_AGENT);
        if let Some(pem) = &request.login.authorities {
            let authorities = Certificate::from_pem_bundle(pem)
                .ok()
                .filter(|it| !it.is_empty());
            builder = builder.tls_certs_merge(
                authorities.ok_or("its Secret's ca.crt holds no certificate in PEM")?,
            );
        }
        // Building reads the system's authorities.
        let built = spawn_blocking(|| builder.build())
            .await
            .map_err(|it| it.to_string())?;
        let client = built.map_err(describe)?;
        Ok(Self {
            request,
            reach,
            client,
        })
    }

    /// Asks for `url`, and follows redirects. A `token` is for the origin of `url` alone, where it
    /// takes the place of the login.
    pub async fn get(
        &self,
        mut url: Url,
        accept: &str,
        token: Option<&str>,
    ) -> Result<Answer, String> {
        let origin = url.origin();
        for _ in 0..=MAX_REDIRECTS {
            self.admit(&url)?;
            let token = token.filter(|_| url.origin() == origin);
            let login = token.or_else(|| self.request.login.authorization(&url));
            let login = login.filter(|_| url.scheme() == "https" || is_loopback(&url));
            let mut asking = self.client.get(url.clone()).header(ACCEPT, accept);
            if let Some(login) = login {
                let mut value = HeaderValue::from_str(login)
                    .map_err(|_| "its login cannot be sent in a header")?;
                value.set_sensitive(true);
                asking = asking.header(AUTHORIZATION, value);
            }
            let response = asking.send().await.map_err(describe)?;
            let target = response
                .headers()
                .get(LOCATION)
                .filter(|_| response.status().is_redirection());
            let Some(target) = target else {
                let had_login = login.is_some();
                return Ok(Answer {
                    response,
                    had_login,
                });
            };
            let target = target.to_str().ok().and_then(|it| url.join(it).ok());
            url = target.ok_or("a redirect leads to no URL")?;
        }
        Err(format!("there are more than {MAX_REDIRECTS} redirects"))
    }

    /// Keeps a server elsewhere from sending the fetch to this machine.
    pub fn admit_origin(&self, next: &Location) -> Result<(), String> {
        if next.is_loopback() && !self.request.location.is_loopback() {
            return Err(format!("it leads to {next}, which is on this machine"));
        }
        Ok(())
    }

    fn admit(&self, url: &Url) -> Result<(), String> {
        let next = Location::parse_url(url.as_str())
            .map_err(|why| format!("a URL that it leads to {why}"))?;
        self.admit_origin(&next)?;
        let own = &self.request.location;
        let is_in_registry = matches!(own, Location::Oci(_)) && next.host() == own.host();
        if !is_in_registry && !self.reach.includes(&next) {
            Err(format!(
                "it leads to {next}, which is not among the tenant's sources"
            ))
        } else if url.scheme() == "http" && !is_loopback(url) && self.request.digest.is_none() {
            Err(format!(
                "anyone on the way could change {next}; use https, or give its digest"
            ))
        } else {
            Ok(())
        }
    }
}

impl Answer {
    /// How the server wants to be logged in to, if it has refused the request for that.
    pub fn challenge(&self) -> Option<&str> {
        let header = self.response.headers().get(WWW_AUTHENTICATE)?;
        header
            .to_str()
            .ok()
            .filter(|_| self.response.status() == StatusCode::UNAUTHORIZED)
    }

    /// No other body is read, since an error must not quote what a server sent.
    fn ensure_success(&self) -> Result<(), String> {
        let (status, host) = (self.response.status(), self.response.url().authority());
        match status {
            StatusCode::OK => {}
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN if self.had_login => {
                return Err(format!("{host} answered {status} to the login"));
            }
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => {
                return Err(format!(
                    "{host} answered {status}; name a Secret with a login for that host in secretRef. A login is never sent over plain http"
                ));
            }
            _ => return Err(format!("{host} answered {status}")),
        }
        Ok(())
    }

    /// The body of a success, for a thread that may block. It fails after the deadline of a fetch.
    pub fn into_reader(self) -> Result<impl Read + Send + use<>, String> {
        self.ensure_success()?;
        Ok(Body {
            response: self.response,
            chunk: Bytes::new(),
            runtime: Handle::current(),
            deadline: Instant::now() + DEADLINE,
        })
    }

    /// The body of a success.
    pub async fn body(mut self, max_bytes: usize) -> Result<Vec<u8>, String> {
        self.ensure_success()?;
        let too_large = || format!("it is larger than {} MiB", max_bytes.div_ceil(1 << 20));
        if self.response.content_length() > Some(max_bytes as u64) {
            return Err(too_large());
        }
        let mut bytes = Vec::new();
        while let Some(chunk) = self.response.chunk().await.map_err(describe)? {
            if bytes.len() + chunk.len() > max_bytes {
                return Err(too_large());
            }
            bytes.extend(chunk);
        }
        Ok(bytes)
    }
}

struct Body {
    response: Response,
    chunk: Bytes,
    runtime: Handle,
    deadline: Instant,
}

impl Read for Body {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.chunk.is_empty() {
            let next = self
                .runtime
                .block_on(async { timeout_at(self.deadline, self.response.chunk()).await })?;
            match next.map_err(|it| io::Error::other(describe(it)))? {
                Some(chunk) => self.chunk = chunk,
                None => return Ok(0),
            }
        }
        (&mut self.chunk).reader().read(buffer)
    }
}

/// The digest of `bytes`, which must be `expected` if there is one.
pub(crate) fn verify(bytes: &[u8], expected: Option<Sha256>) -> Result<Sha256, String> {
    match (Sha256::of(bytes), expected) {
        (found, Some(expected)) if found != expected => {
            Err(format!("its SHA-256 is {found}, not {expected}"))
        }
        (found, _) => Ok(found),
    }
}

/// The innermost cause. The outer ones only say that a request failed, and to which URL.
fn describe(error: reqwest::Error) -> String {
    let error = error.without_url();
    let causes = iter::successors(Some(&error as &dyn Error), |it| (*it).source());
    causes.last().map(ToString::to_string).unwrap_or_default()
}
