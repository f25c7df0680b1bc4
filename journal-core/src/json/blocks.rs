//! Getting through a string's bytes many at a time. Most of a journal is inside strings.

use wide::u8x16;

/// One bit for each byte that `test` marks, the first byte lowest.
#[inline(always)]
fn marks<const N: usize>(block: &[u8; N], test: impl Fn(u8x16) -> u8x16) -> u64 {
    let lanes = block.as_chunks().0.iter().enumerate();
    lanes.fold(0, |marks, (index, lane)| {
        marks | u64::from(test(u8x16::from_array(*lane)).to_bitmask()) << (index * 16)
    })
}

#[inline(always)]
fn is(lane: u8x16, byte: u8) -> u8x16 {
    lane.simd_eq(u8x16::splat(byte))
}

#[inline(always)]
fn is_quote_or_control(lane: u8x16) -> u8x16 {
    is(lane, b'"') | lane.min(u8x16::splat(0x1F)).simd_eq(lane)
}

/// The index of the first quote, backslash or control character in `bytes` from `at` on, or the length
/// of `bytes` if there is none. Inside a JSON string, all the bytes before it stand for themselves.
#[inline(always)]
pub fn next_special(bytes: &[u8], mut at: usize) -> usize {
    while let Some(block) = bytes.get(at..).and_then(<[u8]>::first_chunk::<16>) {
        match marks(block, |lane| is_quote_or_control(lane) | is(lane, b'\\')) {
            0 => at += 16,
            special => return at + special.trailing_zeros() as usize,
        }
    }
    while bytes.get(at).is_some_and(|&byte| byte >= 0x20 && byte != b'"' && byte != b'\\') {
        at += 1;
    }
    at
}

/// Appends `text` from `at` up to its next backslash or its end, and returns that place. Copying a whole
/// block and taking some of it back is quicker than a copy whose length varies.
#[inline(always)]
pub(super) fn copy_to_backslash(text: &str, mut at: usize, out: &mut String) -> usize {
    const BLOCK: usize = 32;
    while let Some(block) = text.get(at..at + BLOCK)
        && let Some(bytes) = block.as_bytes().first_chunk::<BLOCK>()
    {
        let (start, backslashes) = (out.len(), marks(bytes, |lane| is(lane, b'\\')));
        out.push_str(block);
        if backslashes != 0 {
            let len = backslashes.trailing_zeros() as usize;
            out.truncate(start + len);
            return at + len;
        }
        at += BLOCK;
    }
    // The text is nearly over, or the block would end inside a character.
    let mut end = next_special(text.as_bytes(), at);
    while text.as_bytes().get(end).is_some_and(|&byte| byte != b'\\') {
        end = next_special(text.as_bytes(), end + 1);
    }
    out.push_str(&text[at..end]);
    end
}

/// Shows `visit` the index of each quote, backslash and control character. Where they are dense, as in
/// JSON inside a string, this is far quicker than asking for each with [`next_special`].
#[inline(always)]
pub(super) fn for_each_special(bytes: &[u8], mut visit: impl FnMut(usize)) {
    let (blocks, _) = bytes.as_chunks::<32>();
    for (number, block) in blocks.iter().enumerate() {
        let mut special = marks(block, |lane| is_quote_or_control(lane) | is(lane, b'\\'));
        while special != 0 {
            visit(number * 32 + special.trailing_zeros() as usize);
            special &= special - 1;
        }
    }
    let mut at = next_special(bytes, blocks.len() * 32);
    while at < bytes.len() {
        visit(at);
        at = next_special(bytes, at + 1);
    }
}

/// Like [`next_special`], but it may also pass over `\n`, `\t`, `\"` and `\\`. In source code they
/// come every few dozen bytes, and stopping at each would cost more than all the rest.
#[inline]
pub(super) fn skip_common(bytes: &[u8], mut at: usize) -> usize {
    const ODD: u64 = 0xAAAA_AAAA_AAAA_AAAA;
    // 1 if the block's first byte is escaped by the last byte of the block before.
    let mut carried = 0;
    while let Some(block) = bytes.get(at..).and_then(<[u8]>::first_chunk::<64>) {
        let backslashes = marks(block, |lane| is(lane, b'\\'));
        let letters = marks(block, |lane| is(lane, b'n') | is(lane, b't') | is(lane, b'"'));
        // In a run of backslashes, every other one opens an escape. Adding a run's first bit to it
        // clears the run, so this sum picks out the runs that start at odd places.
        let runs = backslashes & !carried;
        let odd_runs = runs & !runs.wrapping_add(runs & !(runs << 1) & ODD);
        let openers = (odd_runs & ODD) | (runs & !odd_runs & !ODD);
        let escaped = openers << 1 | carried;

        let stops =
            (marks(block, is_quote_or_control) & !escaped) | (escaped & !(letters | backslashes));
        if stops != 0 {
            let first = stops.trailing_zeros();
            return at + first as usize - (escaped >> first & 1) as usize;
        }
        (at, carried) = (at + 64, openers >> 63);
    }
    next_special(bytes, at - carried as usize)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::skip_common;

    /// The same, a byte at a time, without ever stopping early.
    fn plainly(bytes: &[u8], mut at: usize) -> usize {
        loop {
            match bytes[at..] {
                [b'\\', b'n' | b't' | b'"' | b'\\', ..] => at += 2,
                [] | [b'\\' | b'"' | 0..=0x1F, ..] => return at,
                _ => at += 1,
            }
        }
    }

    proptest! {
        #[test]
        fn props_skipping_blocks_passes_no_stop(text in r#"(a{1,9}|é|(\\\\){1,40}|\\n|\\t|\\"){0,40}(\\u|\\\x01|\\|"|\x1f)?[a"\\]{0,80}"#) {
            let bytes = text.as_bytes();
            let (found, stop) = (skip_common(bytes, 0), plainly(bytes, 0));
            // Only in the last, partial block may it stop early, and then at an escape's start.
            prop_assert!(found == stop || (bytes.len() - found <= 64 && found < stop && plainly(bytes, found) == stop));
        }
    }
}
