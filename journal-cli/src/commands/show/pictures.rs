//! Finding the pictures of an item, and reading them.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use journal_core::{BlobRef, Digest, Json, JsonBuf, is_picture};
use journal_fs::Reader;

/// A larger blob is not put into a page. No model takes a picture of that size.
const MAX_BYTES: u64 = 32 << 20;

pub enum Picture {
    /// A blob of a session. Only a copy that is to be shared says which session.
    Blob(Digest, Option<Reader>),
    Base64(String),
}

impl Picture {
    /// The blobs that `value` names and that may be pictures, and the pictures that it has in base64.
    pub fn all_in(value: Option<Json<'_>>) -> Vec<Self> {
        let unwrapped = value.and_then(Json::unwrap_verbatim);
        let mut pictures = Vec::new();
        let mut pending = Vec::from_iter(unwrapped.as_ref().map(JsonBuf::as_json).or(value));
        while let Some(value) = pending.pop() {
            if let Some(blob) = BlobRef::from_json(value) {
                let may_be_picture = blob.media.as_ref().is_none_or(|it| it.starts_with("image/"));
                pictures.extend(may_be_picture.then_some(Self::Blob(blob.hash, None)));
            } else if let Some(text) = value.as_str() {
                let url = text.strip_prefix("data:image/").and_then(|it| it.split_once(";base64,"));
                let data = url.map_or(&*text, |(_, data)| data);
                pictures.extend(is_picture(data, false).then(|| Self::Base64(data.to_owned())));
            } else {
                let inside = value.members().map(|(_, member)| member).chain(value.elements());
                pending.extend(Vec::from_iter(inside).into_iter().rev());
            }
        }
        pictures
    }

    /// The picture as a `data:` URL. It is `None` if it is gone, or is no PNG, JPEG, GIF or WebP file. Its own
    /// first bytes decide that, since a label could pass off anything as a picture.
    pub fn data_url(&self) -> Option<String> {
        let bytes = match self {
            Self::Blob(hash, session) => {
                let session = session.as_ref()?;
                session.blob_len(hash).ok()?.filter(|len| *len <= MAX_BYTES)?;
                session.read_blob(hash).ok()?
            }
            Self::Base64(data) => STANDARD.decode(data).ok()?,
        };
        let media = match bytes[..] {
            [0x89, b'P', b'N', b'G', ..] => "png",
            [0xff, 0xd8, 0xff, ..] => "jpeg",
            [b'G', b'I', b'F', b'8', ..] => "gif",
            [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', ..] => "webp",
            _ => return None,
        };
        Some(format!("data:image/{media};base64,{}", STANDARD.encode(bytes)))
    }
}
