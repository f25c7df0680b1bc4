//! Reading the reply to `ListObjectsV2`. Whoever else uses the bucket may have given a key any name.

use serde::Deserialize;

use crate::transport::object::{self, Page};

/// As an enum, it refuses a document with any other root, such as a proxy's page.
#[derive(Deserialize)]
enum Document {
    ListBucketResult(Listing),
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Listing {
    contents: Vec<File>,
    common_prefixes: Vec<Dir>,
    next_continuation_token: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct File {
    key: String,
    #[serde(default)]
    size: u64,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Dir {
    prefix: String,
}

/// The names under `prefix`, or `None` if `xml` is no listing.
pub fn parse(xml: &[u8], prefix: &str) -> Option<Page> {
    // S3 writes a NUL in a key like this, though XML forbids it. No such key is one of ours.
    let xml = String::from_utf8_lossy(xml).replace("&#x0;", "?").replace("&#0;", "?");
    let Document::ListBucketResult(listing) = quick_xml::de::from_str(&xml).ok()?;
    let name = |key: &str| key.strip_prefix(prefix).map(str::to_owned);
    let dirs = listing.common_prefixes.iter().filter_map(|dir| name(dir.prefix.strip_suffix('/')?));
    let file = |file: &File| Some(object::File { name: name(&file.key)?, bytes: file.size });
    Some(Page {
        files: listing.contents.iter().filter_map(file).collect(),
        dirs: dirs.collect(),
        next: listing.next_continuation_token.filter(|token| !token.is_empty()),
    })
}
