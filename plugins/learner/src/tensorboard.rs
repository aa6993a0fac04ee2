//! The numbers of `metrics.jsonl` as TensorBoard events: protocol buffers in checksummed records.

use std::time::{SystemTime, UNIX_EPOCH};

use serde_json::Value;

use crate::report::StepReport;

/// The event that opens a file.
pub fn header() -> Vec<u8> {
    event(0, &field(3, b"brain.Event:2"))
}

/// One event with every number of `report`, each tagged with its path.
pub fn scalars(report: &StepReport) -> Vec<u8> {
    fn gather(path: &str, value: &Value, summary: &mut Vec<u8>) {
        if !matches!(path, "format" | "step")
            && let Some(number) = value.as_f64()
        {
            let simple_value = [&[2 << 3 | 5][..], &(number as f32).to_le_bytes()].concat();
            summary.extend(field(1, &[field(1, path.as_bytes()), simple_value].concat()));
        }
        for (key, inner) in value.as_object().into_iter().flatten() {
            let path =
                if matches!(path, "" | "sides") { key.clone() } else { format!("{path}/{key}") };
            gather(&path, inner, summary);
        }
    }
    let mut summary = Vec::new();
    gather("", &serde_json::json!(report), &mut summary);
    event(report.step, &field(5, &summary))
}

fn event(step: usize, what: &[u8]) -> Vec<u8> {
    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs_f64();
    let event = [&[1 << 3 | 1][..], &now.to_le_bytes(), &[2 << 3], &varint(step), what].concat();
    let length = (event.len() as u64).to_le_bytes();
    [&length[..], &checksum(&length), &event, &checksum(&event)].concat()
}

fn field(number: u8, bytes: &[u8]) -> Vec<u8> {
    [&[number << 3 | 2][..], &varint(bytes.len()), bytes].concat()
}

fn varint(number: usize) -> Vec<u8> {
    match number {
        0..0x80 => vec![number as u8],
        _ => [vec![number as u8 | 0x80], varint(number >> 7)].concat(),
    }
}

fn checksum(bytes: &[u8]) -> [u8; 4] {
    crc32c::crc32c(bytes).rotate_right(15).wrapping_add(0xa282_ead8).to_le_bytes()
}
