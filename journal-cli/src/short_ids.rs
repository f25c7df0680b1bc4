//! Shortening a session's id to a prefix that still means that session, as git does with a hash.

use journal_core::SessionId;

/// How much of a UUID, or of a subagent's own id, is kept at least.
const MIN_CHARS: usize = 8;

/// What stands between a session's id and that of its subagent, in the name that an import gives the subagent.
const SUBAGENT: &str = ".agent-";

/// The shortest good prefix of `id`. `all` are the store's ids, in order.
pub fn shorten<'a>(id: &'a SessionId, all: &[SessionId]) -> &'a str {
    let id = id.as_str();
    let at = all.partition_point(|other| other.as_str() < id);
    // A prefix that fits a session and its subagents means the session.
    let is_other = |other: &&SessionId| {
        other
            .as_str()
            .strip_prefix(id)
            .is_none_or(|rest| !rest.is_empty() && !rest.starts_with(SUBAGENT))
    };
    let neighbours = all[..at].last().into_iter().chain(all[at..].iter().find(is_other));
    let shared = |other: &SessionId| {
        other.as_str().bytes().zip(id.bytes()).take_while(|(a, b)| a == b).count()
    };
    let unique = neighbours.map(shared).max().unwrap_or(0) + 1;

    let own_part = id.rfind(SUBAGENT).map_or(0, |at| at + SUBAGENT.len());
    // Only the random part of an id is cut. A name that a person chose says what the session is.
    let is_random =
        |run: &[u8]| run.iter().all(u8::is_ascii_hexdigit) && run.iter().any(u8::is_ascii_digit);
    let Some(random) = id.as_bytes()[own_part..].windows(MIN_CHARS).position(is_random) else {
        return id;
    };
    match id.split_at_checked(unique.max(own_part + random + MIN_CHARS)) {
        // A prefix that cuts short the number at the end of an id doesn't count as one.
        Some((prefix, rest)) if rest.len() > 4 && !is_number(rest) => prefix,
        _ => id,
    }
}

/// Whether `text` has only digits, up to its end or its first dot.
fn is_number(text: &str) -> bool {
    text.bytes().take_while(|byte| *byte != b'.').all(|byte| byte.is_ascii_digit())
}
