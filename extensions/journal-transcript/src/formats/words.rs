//! The words that the tools' lines have in common, which are mostly those of the model APIs' content.

use journal_core::words::{Lists, Role};

const KEYS: &str = "arguments data encrypted_content file_data id image_url input media_type \
    mimeType source text timestamp type";

const NAMES: &str = "base64 document image image/gif image/jpeg image/png image/webp input_file \
    input_image input_text local_image output_text text";

pub(super) fn shared() -> Lists {
    vec![
        (Role::LineKey, KEYS),
        (Role::LineNameKey, "media_type mimeType type"),
        (Role::LineName, NAMES),
        (Role::LineTimeKey, "timestamp"),
        (Role::LineArgumentsKey, "arguments input"),
        (Role::Element, "user_shell_command"),
        (Role::CiphertextKey, "encrypted_content"),
    ]
}
