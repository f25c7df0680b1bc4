//! Uploading the blobs that a remote lacks.

use std::io::Read;

use journal_fs::{Blob, BlobError, Reader};

use crate::error::{Error, Result};
use crate::layout::{Kind, Object, PIECE_BYTES, Pieces, Pointer, Sha};
use crate::transfer::Transfer;
use crate::transport::Window;

/// What became of a blob that was to be pushed.
pub enum Fate {
    Sent,
    /// The remote had it already.
    Present,
    /// There is no local file.
    Missing,
    Corrupt(BlobError),
}

/// Uploads those of `blobs` that the remote lacks. They are all stored on return.
pub fn upload(
    transfer: &Transfer<'_>,
    reader: &Reader,
    blobs: &[Pointer],
) -> Result<Vec<(Pointer, Fate)>> {
    let Transfer { call, session, .. } = transfer;
    let lookups = blobs.iter().map(|pointer| {
        let list = session.clone().pieces(pointer.file);
        let is_unlisted = transfer.is_unlisted(&Pieces::name(pointer.file));
        (0, async move {
            if is_unlisted {
                return Ok(false);
            }
            match list.await {
                // Sending the blob again mends that.
                Err(Error::Damaged { .. }) => Ok(false),
                list => Ok(list?.is_some()),
            }
        })
    });
    let (mut uploads, mut lists, mut fates) = (Window::new(call), Vec::new(), Vec::new());
    for (&pointer, is_present) in blobs.iter().zip(Window::new(call).results(lookups)) {
        if is_present? {
            fates.push((pointer, Fate::Present));
            continue;
        }
        let fate = match reader.open_blob(&pointer.file.0) {
            Ok(blob) => {
                let list = send_pieces(transfer, &mut uploads, pointer.file, blob)?;
                lists.push((pointer.file, list));
                Fate::Sent
            }
            Err(BlobError::Missing { .. }) => Fate::Missing,
            Err(error @ BlobError::Corrupt { .. }) => Fate::Corrupt(error),
            Err(error) => return Err(error.into()),
        };
        fates.push((pointer, fate));
    }
    // A list says that its blob is stored, so it must not overtake a piece.
    uploads.finish()?;
    for (hash, list) in lists {
        uploads.send(0, session.clone().put_pieces(hash, list))?;
    }
    uploads.finish().map(|()| fates)
}

fn send_pieces(
    transfer: &Transfer<'_>,
    uploads: &mut Window<'_, ()>,
    hash: Sha,
    mut blob: Blob,
) -> Result<Pieces> {
    let (mut pieces, mut left) = (Vec::new(), blob.size());
    while left > 0 {
        transfer.call.report_if_due()?;
        let mut body = vec![0; left.min(PIECE_BYTES) as usize];
        blob.read_exact(&mut body).map_err(|error| Error::io("read a blob", error))?;
        let piece = Object::of(&body);
        if !pieces.contains(&piece) {
            let request = transfer.session.clone().put(Kind::Piece(hash), piece, body.into());
            uploads.send(piece.bytes, request)?;
        }
        pieces.push(piece);
        left -= piece.bytes;
    }
    Ok(Pieces { pieces })
}
