//! Any bytes, as a spool's segment, give records or an error.

#![no_main]

use pixels_cdc_source::scan_segment;

/// Makes the checksums right, which a fuzzer could not, so that it reaches what lies behind them.
fn seal(bytes: &mut [u8]) -> Option<()> {
    fn end_with_checksum(header: &mut [u8]) {
        let (fields, checksum) = header.split_at_mut(header.len() - 4);
        checksum.copy_from_slice(&crc32fast::hash(fields).to_le_bytes());
    }
    let (header, mut rest) = bytes.split_at_mut_checked(16)?;
    end_with_checksum(header);
    loop {
        let (header, after) = rest.split_at_mut_checked(44)?;
        let length = u64::from_le_bytes(header[28..36].try_into().ok()?);
        let (payload, after) = after.split_at_mut(after.len().min(length as usize));
        header[36..40].copy_from_slice(&crc32fast::hash(payload).to_le_bytes());
        end_with_checksum(header);
        rest = after;
    }
}

libfuzzer_sys::fuzz_target!(|input: (u64, &[u8])| {
    let (first_offset, mut bytes) = (input.0, input.1.to_vec());
    let _ = scan_segment(first_offset, &bytes);
    seal(&mut bytes);
    for record in scan_segment(first_offset, &bytes).into_iter().flatten() {
        assert!(!record.to_string().is_empty());
    }
});
