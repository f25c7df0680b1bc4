//! Telling a picture's base64 from text. An import stores a picture as a blob, and a search or a
//! redaction passes over it, since any short pattern occurs in it by chance.

/// How PNG, JPEG, GIF and WebP files start, in base64.
const SIGNATURES: [&str; 4] = ["iVBORw0KGg", "/9j/", "R0lGOD", "UklGR"];

/// No picture file is shorter than this in base64.
const MIN_LEN: usize = 32;

/// The length from which labelled data needs no signature. A 4,096-bit RSA key is 3,200 long.
const MIN_LEN_WITHOUT_SIGNATURE: usize = 4096;

/// Whether all of `data` is a picture's base64, given whether something labels it as one.
///
/// A label is not enough, or a secret could pass for a picture. The data must start as a picture
/// file does, or be labelled and be longer than any key.
pub fn is_picture(data: &str, is_labelled: bool) -> bool {
    picture_len(data, is_labelled) == Some(data.len())
}

/// The length of the base64 that `text` starts with, if that [is a picture](is_picture).
#[inline]
pub fn picture_len(text: &str, is_labelled: bool) -> Option<usize> {
    let min_len = match SIGNATURES.iter().any(|signature| text.starts_with(signature)) {
        true => MIN_LEN,
        false if is_labelled => MIN_LEN_WITHOUT_SIGNATURE,
        false => return None,
    };
    let is_digit = |byte: &u8| byte.is_ascii_alphanumeric() || matches!(byte, b'+' | b'/');
    let digits = text.bytes().take_while(is_digit).count();
    let padding = text.bytes().skip(digits).take(2).take_while(|&byte| byte == b'=').count();
    Some(digits + padding).filter(|len| *len >= min_len)
}
