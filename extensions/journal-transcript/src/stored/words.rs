//! The words of the records in which an import keeps a transcript, whichever tool wrote it.

use journal_core::words::{Lists, Role};

use super::pictures::MARKER;
use super::protection::{MASKED, REDACTED};
use super::records::{SIDE_FILE, SOURCE_FILE, SOURCE_NAME, SOURCE_REST};

/// The keys under which a source line has the transcript's line.
const LINE_HOLDER_KEYS: &str = "escaped json line text";

/// The reasons for which an import ends a turn, and the origins and settings that all parsers share.
const EVENT_NAMES: &str = "canceled interruption shell system_prompt unfinished";

/// The texts of an event that may be only a part of what its line has.
const CUT_KEYS: &str = "arguments content prompt reason result sender summary";

const META_KEYS: &str = "archived_from id name named rewritten titled transcript unterminated";

pub(crate) fn words() -> Lists {
    let mut lists = vec![
        (Role::LineHolderKey, LINE_HOLDER_KEYS),
        (Role::PayloadKey, LINE_HOLDER_KEYS),
        (Role::PayloadKey, "file keeps pictures reading"),
        (Role::PositionKey, "file keeps reading"),
        (Role::PictureMarker, MARKER),
        (Role::Name, "continues inherited replaces"),
        (Role::Name, EVENT_NAMES),
        (Role::FragmentType, SOURCE_REST),
        (Role::CutPayloadKey, CUT_KEYS),
        (Role::MetaKey, META_KEYS),
        (Role::MetaObjectKey, "transcript"),
        (Role::CutMetaKey, "title"),
        (Role::ShortenedMetaKey, "cwd git_branch"),
    ];
    lists.extend([SOURCE_FILE, SOURCE_NAME, SOURCE_REST, SIDE_FILE].map(|name| (Role::Name, name)));
    for flag in [MASKED, REDACTED] {
        lists.extend([(Role::PayloadKey, flag), (Role::MetaKey, flag)]);
    }
    lists
}
