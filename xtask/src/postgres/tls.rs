//! Every `sslmode` against several kinds of certificate, with `psql` as the judge.

use std::fs;
use std::path::Path;

use anyhow::{Result, ensure};

use super::server::{PASSWORD, hand_over, output};
use super::site::Site;
use crate::process::bare;

const MODES: [&str; 6] = ["disable", "allow", "prefer", "require", "verify-ca", "verify-full"];

pub fn modes(site: &mut Site) -> Result<String> {
    let dir = site.server.dir().to_owned();
    let signed = "-CA ca.crt -CAkey ca.key -addext basicConstraints=CA:FALSE";
    let names = "-addext subjectAltName=DNS:*.db.test,IP:127.0.0.1";
    certify(&dir, "ca", "ca", "")?;
    certify(&dir, "stranger", "stranger", "")?;
    certify(&dir, "signed", "other.test", &format!("{signed} {names}"))?;
    certify(&dir, "client", "by_certificate", signed)?;
    // PostgreSQL's manual makes one like this.
    certify(&dir, "own", "a.db.test", "")?;
    site.server.sql(
        "SET synchronous_commit = on; \
         CREATE ROLE with_tls LOGIN; CREATE ROLE without_tls LOGIN; CREATE ROLE by_certificate LOGIN",
    )?;
    site.server.admit(
        "hostssl all with_tls all trust\nhostnossl all without_tls all trust\n\
         hostssl all by_certificate all cert\nhost all with_tls,without_tls all reject",
    )?;

    // The host's name is only compared with the certificate, and never looked up.
    let (port, dir_name) = (site.server.port, dir.display());
    let url = |user: &str, host: &str, options: &str| {
        format!("postgresql://{user}@{host}:{port}/postgres?hostaddr=127.0.0.1&{options}")
    };
    let mut outcomes = Vec::new();
    for (certificate, authority) in [("own", "own"), ("signed", "ca")] {
        site.server.configure(&format!(
            "ssl = on\nssl_ca_file = '../ca.crt'\n\
             ssl_cert_file = '../{certificate}.crt'\nssl_key_file = '../{certificate}.key'"
        ))?;
        site.server.restart()?;
        for (mode, root) in
            MODES.iter().flat_map(|it| ["absent", authority, "stranger"].map(|root| (it, root)))
        {
            let options = format!("sslmode={mode}&sslrootcert={dir_name}/{root}.crt");
            for (user, host) in [
                ("with_tls", "a.db.test"),
                ("with_tls", "other.test"),
                ("without_tls", "a.db.test"),
            ] {
                outcomes.push(site.connect_like_psql(&url(user, host, &options), &[])?);
            }
        }
    }
    let named = ["ok", "database_tls_failed", "database_login_failed"];
    ensure!(outcomes.iter().all(|it| named.contains(&it.as_str())), "{outcomes:?}");

    let full = format!("sslmode=verify-full&sslrootcert={dir_name}/ca.crt");
    let client = format!("{full}&sslcert={dir_name}/client.crt&sslkey={dir_name}/client.key");
    let bound = format!("password={PASSWORD}&channel_binding=require");
    for (user, host, options, expected) in [
        ("with_tls", "127.0.0.1", full.as_str(), "ok"),
        ("with_tls", "a.b.db.test", &full, "database_tls_failed"),
        ("with_tls", "a.db.test", &format!("{full}&ssl_max_protocol_version=TLSv1.2"), "ok"),
        ("by_certificate", "a.db.test", &client, "ok"),
        ("by_certificate", "a.db.test", &full, "database_login_failed"),
        ("postgres", "a.db.test", &bound, "ok"),
        ("postgres", "a.db.test", &format!("{bound}&sslmode=disable"), "database_login_failed"),
    ] {
        let found = site.connect_like_psql(&url(user, host, options), &[])?;
        ensure!(found == expected, "{user} at {host} with {options} gave {found}");
        outcomes.push(found);
    }

    // Only PostgreSQL 16 and later have a psql that knows `system`.
    for (root, expected) in [("ca.crt", "ok"), ("stranger.crt", "database_tls_failed")] {
        let mut worker =
            site.worker("connect", &url("with_tls", "a.db.test", "sslrootcert=system"))?;
        let found = output(worker.env("SSL_CERT_FILE", dir.join(root)))?;
        ensure!(found.starts_with(expected), "the system's {root} gave {found}");
    }
    fs::create_dir(dir.join(".postgresql"))?;
    for (root, expected) in [("ca.crt", "ok"), ("stranger.crt", "database_tls_failed")] {
        fs::copy(dir.join(root), dir.join(".postgresql/root.crt"))?;
        let found =
            site.connect_like_psql(&url("with_tls", "a.db.test", "sslmode=require"), &[])?;
        ensure!(found == expected, "{root} in the home directory gave {found}");
        outcomes.push(found);
    }
    let accepted = outcomes.iter().filter(|it| *it == "ok").count();
    Ok(format!("psql agrees on all {} cases, of which {accepted} connect", outcomes.len()))
}

/// Makes `FILE.crt` and `FILE.key`.
fn certify(dir: &Path, file: &str, common_name: &str, more: &str) -> Result<()> {
    let arguments = format!(
        "req -x509 -days 2 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 \
         -subj /CN={common_name} -keyout {file}.key -out {file}.crt {more}"
    );
    output(bare(Path::new("openssl")).current_dir(dir).args(arguments.split_whitespace()))?;
    hand_over(&dir.join(format!("{file}.key")))
}
