//! Finding a session by what a person calls it, which may be its framework's id.

use journal_fs::{Reader, Store};

use crate::claude::Key;
use crate::error::{Error, Result};
use crate::framework::Framework;
use crate::id::{HASH_SEPARATOR, Id};

/// A reader of the session that a person means by `name`. The first of these that exists is taken:
///
/// 1. The session with that name.
/// 2. The LangGraph thread, the OpenAI Agents SDK's session or the Claude Agent SDK's session with that id.
/// 3. The session that [starts with](Store::find) `name`.
///
/// Use it only for reading. What an id or a prefix means changes as sessions come and go.
///
/// # Errors
///
/// [`Error::AmbiguousId`] if several frameworks, or several of Claude's projects, have the id. Otherwise the
/// errors are those of [`Store::find`].
pub fn find(store: &Store, name: &str) -> Result<Reader> {
    if let Ok(exact) = store.reader(name.strip_suffix('/').unwrap_or(name))
        && exact.exists().unwrap_or(true)
    {
        return Ok(store.find(name)?);
    }
    let mut found = sessions_with_id(store, &Id::new(name))?;
    if found.len() > 1 {
        let candidates = found.iter().map(|reader| reader.id().clone()).collect();
        return Err(Error::AmbiguousId { id: name.to_owned(), candidates });
    }
    found.pop().map_or_else(|| Ok(store.find(name)?), Ok)
}

fn sessions_with_id(store: &Store, id: &Id) -> Result<Vec<Reader>> {
    let mut found = Vec::new();
    // The name of one of Claude's sessions ends in a hash of its project too, so only its start is known.
    let in_some_project = Key::main(Id::new(""), id.clone()).name();
    let (start, _) = in_some_project.rsplit_once(HASH_SEPARATOR).unwrap_or_default();
    for name in store.sessions_starting_with(&format!("{start}{HASH_SEPARATOR}"))? {
        let key = store.read_meta(&name).ok().and_then(|meta| Framework::Claude.key_in(&meta));
        let key = key.and_then(|key| Key::from_json(key.as_json()));
        if key.is_some_and(|key| Key::main(key.project, id.clone()).name() == name.as_str()) {
            found.push(store.reader(name)?);
        }
    }
    for framework in [Framework::LangGraph, Framework::OpenAi] {
        let reader = store.reader(id.session_name(framework))?;
        // If it can't be examined, reading it will say why.
        if reader.exists().unwrap_or(true) {
            found.push(reader);
        }
    }
    Ok(found)
}
