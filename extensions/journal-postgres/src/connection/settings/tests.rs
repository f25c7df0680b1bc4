use journal_core::Classify;

use super::*;

fn parse_with(url: &str, variables: &[(&str, &str)]) -> Result<(Settings, String), Failure> {
    parse(url, &|name| variables.iter().find(|it| it.0 == name).map(|it| it.1.into()))
}

fn settings(url: &str, variables: &[(&str, &str)]) -> Settings {
    parse_with(url, variables).unwrap().0
}

fn refusal(url: &str, variables: &[(&str, &str)]) -> Failure {
    parse_with(url, variables).err().unwrap_or_else(|| panic!("{url} was accepted"))
}

#[test]
fn a_location_names_the_database_and_reads_back_as_itself() {
    for (url, expected) in [
        ("postgres://u:secret@h/d?sslmode=require", "u@h:5432/d"),
        ("postgresql://u@h?password=secret", "u@h:5432/u"),
        ("postgresql://u%40x@a:1,[::1],b:3/d%2Fe", "u%40x@a:1,[::1]:5432,b:3/d%2Fe"),
        ("postgresql://u@%2Frun%2Fpg/d", "u@%2Frun%2Fpg:5432/d"),
        ("postgresql:///d?host=/run/pg&port=7&user=u", "u@%2Frun%2Fpg:7/d"),
        ("postgresql://x@x/x?host=a,b&port=7&user=u&dbname=d", "u@a:7,b:7/d"),
        ("postgresql://u@/d?hostaddr=127.0.0.1", "u@127.0.0.1:5432/d"),
        ("postgresql://u@h/d?schema=journal&", "u@h:5432/d"),
        ("postgresql://u@h/d?schema=a%22+b", "u@h:5432/d?schema=a%22%2Bb"),
    ] {
        let expected = format!("postgresql://{expected}");
        for url in [url, &expected] {
            let (settings, schema) = parse_with(url, &[]).unwrap();
            assert_eq!(settings.location(&schema), expected);
        }
    }
}

#[test]
fn a_password_keeps_the_characters_that_libpq_leaves_alone() {
    let password = settings("postgresql://u:a+b#c?d:e%40%2F@h/d", &[]).password;
    assert_eq!(password.unwrap(), "a+b#c?d:e@/");
}

#[test]
fn variables_fill_in_only_what_the_url_leaves_out() {
    let variables = [
        ("PGHOST", "vh"),
        ("PGPORT", "9"),
        ("PGUSER", "vu"),
        ("PGDATABASE", "vd"),
        ("PGPASSWORD", "vp"),
        ("PGSSLMODE", "verify-ca"),
        ("PGSERVICE", ""),
    ];
    let bare = settings("postgresql://", &variables);
    assert_eq!(bare.location("journal"), "postgresql://vu@vh:9/vd");
    assert_eq!((bare.password.as_deref(), bare.tls.mode), (Some("vp"), SslMode::VerifyCa));
    let full = settings("postgresql://u:p@h/d?ssl=true", &variables);
    assert_eq!(full.location("journal"), "postgresql://u@h:9/d");
    assert_eq!((full.password.as_deref(), full.tls.mode), (Some("p"), SslMode::Require));
}

#[test]
fn files_default_to_the_home_directory() {
    let found = settings("postgresql://u@h", &[("HOME", "/home/u")]);
    assert_eq!(found.password_file.unwrap(), Path::new("/home/u/.pgpass"));
    assert_eq!(found.tls.roots, Roots::File(Some("/home/u/.postgresql/root.crt".into())));
}

#[test]
fn the_system_roots_imply_full_verification() {
    assert_eq!(settings("postgresql://u@h?sslrootcert=system", &[]).tls.mode, SslMode::VerifyFull);
    let weak = refusal("postgresql://u@h?sslrootcert=system&sslmode=require", &[]);
    assert!(weak.to_string().contains("verify-full"), "{weak}");
}

#[test]
fn connecting_is_always_limited() {
    for (query, seconds) in
        [("", 10), ("timeout=2", 2), ("connect_timeout=0", 30), ("connect_timeout=45", 45)]
    {
        let found = settings(&format!("postgresql://u@h?{query}"), &[]);
        assert_eq!(found.connect_timeout, Duration::from_secs(seconds), "{query}");
    }
}

#[test]
fn what_cannot_be_honoured_is_refused_by_name() {
    for option in ["sslcrl=f", "gssencmode=require", "client_encoding=LATIN1", "service=s", "x="] {
        let failure = refusal(&format!("postgresql://u@h?{option}"), &[]);
        assert_eq!(failure.class().code, "unsupported_database_option");
        let name = option.split('=').next().unwrap();
        assert!(failure.to_string().contains(&format!("option {name} ")), "{failure}");
    }
    for variable in ["PGSERVICE", "PGREQUIREAUTH", "PGREQUIRESSL", "PGSSLMODE", "PGPORT"] {
        let failure = refusal("postgresql://u@h", &[(variable, "x")]);
        assert!(failure.to_string().contains(variable), "{failure}");
    }
    settings("postgresql://u@h?gssencmode=disable&client_encoding=UTF8&sslcompression=0", &[]);
}

#[test]
fn a_value_out_of_range_is_refused() {
    let long_schema = format!("schema={}", "é".repeat(32));
    let options = ["schema=", "schema=a%00", &long_schema, "pool_size=0", "timeout=0"];
    let more = ["timeout=NaN", "port=0", "port=1,2", "hostaddr=name", "sslnegotiation=direct"];
    for option in options.into_iter().chain(more) {
        let failure = refusal(&format!("postgresql://u@h?{option}"), &[]);
        assert_eq!(failure.class().code, "invalid_database_url", "{option}");
    }
}

#[test]
fn a_malformed_url_is_never_repeated() {
    for url in [
        "mysql://u:secret@h/d",
        "host=h password=secret",
        "postgresql://u:secret/d",
        "postgresql://u:secret%@h/d",
        "postgresql://u:secret%ff@h/d",
        "postgresql://u:x@secret@h/d",
        "postgresql://u:12/secret@h/d",
        "postgresql://u:12/x?secret=y@h/d",
        "postgresql://h?password=secret@x",
        "postgresql://u@h/d?password=x&secret",
        "postgresql://u@h/d?password=x&secret=y",
        "postgresql://u@h/d?sslpassword=secret",
        "postgresql://u:secret@[::1/d",
    ] {
        let failure = refusal(url, &[]);
        assert!(!format!("{failure} {failure:?}").contains("secret"), "{failure}");
    }
}
