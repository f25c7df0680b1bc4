//! The parts that a word can play in a stored format.

/// Where a format's word stands, and what it means to a redaction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Role {
    /// A key at the top of a record.
    EnvelopeKey,
    /// A key in a record's `payload` or `provenance`, or in an entry of a pointer's `open`.
    PayloadKey,
    /// A payload's key whose value is the format's own object, and so has payload keys too.
    PayloadObjectKey,
    /// A key in `meta.json`.
    MetaKey,
    /// A key in `meta.json` whose value is the format's own object, and so has such keys too.
    MetaObjectKey,
    /// One of the keys above, whose value is a [`Name`](Self::Name) or an [`Element`](Self::Element).
    NameKey,
    /// A value that the format gives a meaning, such as an event's type. Its case does not matter.
    Name,
    /// One of the keys above, whose value is an offset, a line number or a count of those.
    PositionKey,

    /// A key by whose value records are paired, though it is not spelled like `id` or `call_id`.
    IdKey,
    /// The start by which a model API tells what an id stands for. The id's alias keeps it.
    IdPrefix,
    /// A key under which a model API puts [what it has encrypted or signed](super::may_be_ciphertext).
    CiphertextKey,

    /// A payload's key whose text an import may have cut out of a longer text in its source line.
    CutPayloadKey,
    /// A key in `meta.json` whose value may be the start of a longer text in the session.
    CutMetaKey,
    /// Like [`CutMetaKey`](Self::CutMetaKey), but the value was cut only if it ends in `…`.
    ShortenedMetaKey,
    /// The type of a meta event whose `content` is a blob that may end in the middle of a match.
    /// A redaction leaves that blob out.
    FragmentType,

    /// The name of a fold whose snapshots hold nothing that the records don't.
    DerivedFold,
    /// A key or a name that such a fold adds in its snapshots.
    SnapshotWord,

    /// A key in the payload of a source line, whose value is the transcript's line.
    LineHolderKey,
    /// A key in a transcript's line.
    LineKey,
    /// A key in a line whose value is a [`LineName`](Self::LineName).
    LineNameKey,
    /// A value that the tool gives a meaning, such as a line's type.
    LineName,
    /// A key in a line whose value is a time.
    LineTimeKey,
    /// A key in a line whose value, if it is an object, has only the user's keys.
    LineArgumentsKey,
    /// The name of an element, such as `<name>`, in which a tool wraps what it writes for the user.
    Element,
    /// The name of an attribute of such an element.
    Attribute,
    /// A message by which a tool marks something. The whole list is one message, with its spaces.
    Notice,
    /// What stands before a picture's number, where a line had the picture's base64.
    PictureMarker,

    /// A key at the top of a record, under which a format keeps a section with rules of its own.
    /// See [`Words::owns_in_section`](super::Words::owns_in_section).
    SectionKey,
}
