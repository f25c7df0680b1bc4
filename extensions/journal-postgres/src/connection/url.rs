//! Splits a URL into libpq's options, and fills in the rest from the `PG*` variables.
//!
//! The grammar is libpq's, which is not that of a web address: there can be several hosts, each
//! part can be empty, and neither `+` nor `#` is special.

use std::collections::BTreeMap;
use std::ffi::OsString;

use super::failure::{Cause, Failure};

/// Looks up an environment variable.
pub(super) type Environment<'a> = &'a dyn Fn(&str) -> Option<OsString>;

/// The options that have a variable. An option in the URL wins over its variable.
const VARIABLES: [(&str, &str); 36] = [
    ("application_name", "PGAPPNAME"),
    ("channel_binding", "PGCHANNELBINDING"),
    ("client_encoding", "PGCLIENTENCODING"),
    ("connect_timeout", "PGCONNECT_TIMEOUT"),
    ("dbname", "PGDATABASE"),
    ("gssdelegation", "PGGSSDELEGATION"),
    ("gssencmode", "PGGSSENCMODE"),
    ("gsslib", "PGGSSLIB"),
    ("host", "PGHOST"),
    ("hostaddr", "PGHOSTADDR"),
    ("krbsrvname", "PGKRBSRVNAME"),
    ("load_balance_hosts", "PGLOADBALANCEHOSTS"),
    ("max_protocol_version", "PGMAXPROTOCOLVERSION"),
    ("min_protocol_version", "PGMINPROTOCOLVERSION"),
    ("options", "PGOPTIONS"),
    ("passfile", "PGPASSFILE"),
    ("password", "PGPASSWORD"),
    ("port", "PGPORT"),
    ("require_auth", "PGREQUIREAUTH"),
    ("requirepeer", "PGREQUIREPEER"),
    ("requiressl", "PGREQUIRESSL"),
    ("service", "PGSERVICE"),
    ("ssl_max_protocol_version", "PGSSLMAXPROTOCOLVERSION"),
    ("ssl_min_protocol_version", "PGSSLMINPROTOCOLVERSION"),
    ("sslcert", "PGSSLCERT"),
    ("sslcertmode", "PGSSLCERTMODE"),
    ("sslcompression", "PGSSLCOMPRESSION"),
    ("sslcrl", "PGSSLCRL"),
    ("sslcrldir", "PGSSLCRLDIR"),
    ("sslkey", "PGSSLKEY"),
    ("sslmode", "PGSSLMODE"),
    ("sslnegotiation", "PGSSLNEGOTIATION"),
    ("sslrootcert", "PGSSLROOTCERT"),
    ("sslsni", "PGSSLSNI"),
    ("target_session_attrs", "PGTARGETSESSIONATTRS"),
    ("user", "PGUSER"),
];

/// The options that nobody has taken yet. Whatever is left in the end is refused.
pub(super) struct Options(BTreeMap<String, Value>);

struct Value {
    text: String,
    /// What a message calls the option.
    label: String,
}

pub(super) fn invalid(reason: impl AsRef<str>) -> Failure {
    Failure::new(Cause::InvalidUrl, format!("the database URL is invalid: {}", reason.as_ref()))
}

impl Options {
    pub fn parse(url: &str, environment: Environment) -> Result<Self, Failure> {
        let rest = url.strip_prefix("postgresql://").or_else(|| url.strip_prefix("postgres://"));
        let rest = rest.ok_or_else(|| invalid("it must start with postgresql://"))?;
        let (login, rest) = match rest.find(['@', '/']) {
            Some(at) if rest[at..].starts_with('@') => (&rest[..at], &rest[at + 1..]),
            _ => ("", rest),
        };
        let (user, password) = login.split_once(':').unwrap_or((login, ""));
        let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
        // Otherwise a part of the password would be taken for a name, which messages show.
        if rest.contains('@') || user.contains('?') {
            return Err(invalid("write @ as %40, / as %2F and ? as %3F in a name or password"));
        }
        let (authority, dbname) = rest.split_once('/').unwrap_or((rest, ""));
        let (hosts, ports) = split_hosts(authority)?;

        let mut options = Self(BTreeMap::new());
        let parts = [user, password, &hosts, &ports, dbname];
        for (name, text) in ["user", "password", "host", "port", "dbname"].into_iter().zip(parts) {
            if !text.is_empty() {
                options.set(name, decode(text)?, format!("the option {name}"));
            }
        }
        options.add_query(query)?;
        options.add_variables(environment)?;
        Ok(options)
    }

    fn set(&mut self, name: &str, text: String, label: String) {
        self.0.insert(name.to_owned(), Value { text, label });
    }

    fn add_query(&mut self, query: &str) -> Result<(), Failure> {
        let mut may_be_password = false;
        for (index, pair) in query.split_terminator('&').enumerate() {
            let pair = pair.split_once('=').filter(|(_, text)| !text.contains('='));
            let (name, text) =
                pair.ok_or_else(|| invalid("each option needs one =; write any other as %3D"))?;
            let (name, text) = (decode(name)?, decode(text)?);
            // A password with a bare & or ? in it falls apart into what look like options.
            let label = if may_be_password || text.contains('@') {
                format!("option number {}", index + 1)
            } else {
                format!("the option {}", name.escape_debug())
            };
            may_be_password |= name == "password";
            match (name.as_str(), text.as_str()) {
                ("ssl", "true") | ("requiressl", "1") => {
                    self.set("sslmode", "require".into(), label)
                }
                _ => self.set(&name, text, label),
            }
        }
        Ok(())
    }

    fn add_variables(&mut self, environment: Environment) -> Result<(), Failure> {
        for (name, variable) in VARIABLES {
            if let (false, Some(text)) = (self.0.contains_key(name), environment(variable)) {
                let text = text.into_string();
                let text = text.map_err(|_| invalid(format!("{variable} is not UTF-8")))?;
                if !text.is_empty() {
                    self.set(name, text, format!("the variable {variable}"));
                }
            }
        }
        Ok(())
    }

    /// Takes an option's text. As in libpq, an empty text stands for the default.
    pub fn take(&mut self, name: &str) -> Option<String> {
        self.0.remove(name).map(|value| value.text).filter(|text| !text.is_empty())
    }

    /// Takes an option that `read` understands. `expected` describes the texts that it does.
    pub fn take_with<T>(
        &mut self,
        name: &str,
        expected: &str,
        read: impl FnOnce(&str) -> Option<T>,
    ) -> Result<Option<T>, Failure> {
        let Some(Value { text, label }) = self.0.remove(name) else { return Ok(None) };
        read(&text).map(Some).ok_or_else(|| invalid(format!("{label} must be {expected}")))
    }

    /// Takes an option that is one of a few words.
    pub fn take_choice<T: Copy>(
        &mut self,
        name: &str,
        choices: &[(&str, T)],
    ) -> Result<Option<T>, Failure> {
        let words: Vec<_> = choices.iter().map(|(word, _)| *word).collect();
        self.take_with(name, &format!("one of {}", words.join(", ")), |text| {
            choices.iter().find(|(word, _)| *word == text).map(|(_, choice)| *choice)
        })
    }

    /// Takes an option only if it asks for what happens anyway.
    pub fn allow(&mut self, name: &str, texts: &[&str]) {
        let is_allowed = |text: &str| texts.iter().any(|it| it.eq_ignore_ascii_case(text));
        if self.0.get(name).is_some_and(|value| is_allowed(&value.text)) {
            self.0.remove(name);
        }
    }

    /// Fails if an option was not taken.
    pub fn refuse_rest(self) -> Result<(), Failure> {
        let Some(Value { label, .. }) = self.0.into_values().next() else { return Ok(()) };
        let message = format!("{label} is not supported for a journal's database; remove it");
        Err(Failure::new(Cause::UnsupportedOption, message))
    }
}

/// Turns `a:1,[::1]` into the lists `a,::1` and `1,`.
fn split_hosts(authority: &str) -> Result<(String, String), Failure> {
    let (mut hosts, mut ports) = (Vec::new(), Vec::new());
    for part in authority.split(',') {
        let (host, port) = match part.strip_prefix('[').map(|rest| rest.split_once(']')) {
            None => part.split_once(':').unwrap_or((part, "")),
            Some(Some((host, ""))) if !host.is_empty() => (host, ""),
            Some(Some((host, port))) if !host.is_empty() && port.starts_with(':') => {
                (host, &port[1..])
            }
            Some(_) => return Err(invalid("an IPv6 host is written as [ADDRESS]:PORT")),
        };
        hosts.push(host);
        ports.push(port);
    }
    Ok((hosts.join(","), ports.join(",")))
}

fn decode(text: &str) -> Result<String, Failure> {
    let starts_with_hex =
        |rest: &str| rest.bytes().take(2).filter(u8::is_ascii_hexdigit).count() == 2;
    if !text.split('%').skip(1).all(starts_with_hex) {
        return Err(invalid("a % is not followed by two hex digits; write % itself as %25"));
    }
    let decoded = percent_encoding::percent_decode_str(text).decode_utf8().ok();
    let decoded = decoded.filter(|decoded| !decoded.contains('\0'));
    decoded.map(String::from).ok_or_else(|| invalid("it has a NUL, or bytes that are not UTF-8"))
}
