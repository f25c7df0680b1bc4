//! Finds a password in `~/.pgpass`, whose lines are `host:port:database:user:password`.

use std::os::unix::fs::PermissionsExt;

use super::settings::{Host, Settings, default_socket_directory};

/// The file is read for each new connection, so a password can change under a running process. As
/// in libpq, a file that anyone but its owner can use is passed over.
pub(super) fn find(settings: &Settings, host: &Host) -> Option<Vec<u8>> {
    let path = settings.password_file.as_ref()?;
    let metadata = path.metadata().ok()?;
    if !metadata.is_file() || metadata.permissions().mode() & 0o077 != 0 {
        return None;
    }
    let name = if host.name == default_socket_directory() { "localhost" } else { &host.name };
    let wanted = [name, &host.port.to_string(), &settings.dbname, &settings.user];
    search(&std::fs::read(path).ok()?, wanted)
}

fn search(file: &[u8], wanted: [&str; 4]) -> Option<Vec<u8>> {
    let mut lines = file.split(|byte| *byte == b'\n').filter(|line| !line.starts_with(b"#"));
    lines.find_map(|line| {
        let mut rest = line.strip_suffix(b"\r").unwrap_or(line);
        for wanted in wanted {
            let is_wildcard = rest.starts_with(b"*:");
            let (field, after) = split_field(rest);
            rest = after.filter(|_| is_wildcard || field == wanted.as_bytes())?;
        }
        Some(split_field(rest).0)
    })
}

/// The first field without its backslashes, and what follows its colon if it has one.
fn split_field(mut line: &[u8]) -> (Vec<u8>, Option<&[u8]>) {
    let mut field = Vec::new();
    loop {
        match line {
            [] => return (field, None),
            [b':', rest @ ..] => return (field, Some(rest)),
            [b'\\', byte, rest @ ..] | [byte, rest @ ..] => {
                field.push(*byte);
                line = rest;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::search;

    #[test]
    fn the_first_matching_line_gives_the_password() {
        let file = b"#h:1:d:u:comment\nh:1:d:u\nh:2:*:*:other port\n\\*:1:d:u:star\n\
                     \\:\\:1:*:d:u:a\\:b\\\\:rest\r\n*:1:d:u:any host\r\nh:1:d:u:too late\n";
        assert_eq!(search(file, ["h", "1", "d", "u"]).unwrap(), b"any host");
        assert_eq!(search(file, ["::1", "1", "d", "u"]).unwrap(), b"a:b\\");
        assert_eq!(search(file, ["h", "1", "d", "v"]), None);
    }
}
