//! What has been learnt, as text that can be stored: the base64 of little-endian fields, with their FNV-1a hash.

use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use crate::amounts::MAX_AMOUNT;
use crate::workload::{WorkloadId, fnv1a};

/// The byte of a cell that has not been seen. Any other is the cell's value, in steps up to the highest of its shape.
pub(crate) const UNSEEN_BYTE: u8 = u8::MAX;
pub(crate) const N_STEPS: f32 = 254.0;
/// The base64 of all that a ConfigMap holds is shorter than this.
const MAX_TEXT_LEN: usize = 1_500_000;

/// Why a checkpoint cannot be read. Displayed, it goes on from the checkpoint's name.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum CheckpointError {
    /// The checkpoint is not as any Plimsoll wrote it, so it may be overwritten.
    #[error("is damaged: {0}")]
    Damaged(#[from] Damage),
    /// A later Plimsoll wrote the checkpoint, in the format with this number. It should be left alone.
    #[error("has format {0}, which is newer than this Plimsoll")]
    Newer(u32),
}

/// What is wrong with a damaged checkpoint.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Damage {
    /// The format is missing, or is not one that there has been.
    #[error("it names no format")]
    NoFormat,
    /// The text is longer than any that is written.
    #[error("it is too long")]
    TooLong,
    /// The text cannot be decoded.
    #[error("it is not base64")]
    NotBase64,
    /// The bytes end in the middle of a field.
    #[error("it is cut short")]
    CutShort,
    /// The bytes are not those that the hash was made of.
    #[error("its checksum does not match")]
    WrongChecksum,
    /// An amount is negative, absurdly large or not a number.
    #[error("a number is out of range")]
    OutOfRange,
}

/// Returns the number of a checkpoint's format, if it is one from 1 to `newest`.
pub fn known_format(format: &str, newest: u32) -> Result<u32, CheckpointError> {
    match format.parse::<u32>() {
        Ok(0) | Err(_) => Err(Damage::NoFormat.into()),
        Ok(newer) if newer > newest => Err(CheckpointError::Newer(newer)),
        Ok(known) => Ok(known),
    }
}

/// Gathers fields. Whatever it is given, a [`Reader`] can read back.
#[derive(Default)]
pub struct Writer {
    pub(crate) bytes: Vec<u8>,
}

impl Writer {
    /// How many bytes have been written.
    pub fn n_bytes(&self) -> usize {
        self.bytes.len()
    }

    /// Writes a workload's id, in 8 bytes.
    pub fn id(&mut self, id: WorkloadId) {
        self.bytes.extend(id.0.to_le_bytes());
    }

    /// Writes the second of a time since the Unix epoch, in 4 bytes.
    pub fn time(&mut self, time: Duration) {
        self.bytes.extend(u32::try_from(time.as_secs()).unwrap_or(u32::MAX).to_le_bytes());
    }

    /// Writes a number, in 4 bytes. One odd number would otherwise cost the whole checkpoint, so it is bounded.
    pub fn number(&mut self, number: f32) {
        let bounded = if number.is_nan() { 0.0 } else { number.clamp(-MAX_AMOUNT, MAX_AMOUNT) };
        self.bytes.extend(bounded.to_le_bytes());
    }

    /// Writes a number that rounding may have left just under zero, and that is read as an amount.
    pub fn amount(&mut self, amount: f32) {
        self.number(amount.max(0.0));
    }

    /// Writes the highest of the cells exactly, and then a byte for each. A negative cell is one that was not seen.
    pub fn shape(&mut self, cells: &[f32]) {
        let highest = cells.iter().copied().fold(0.0, f32::max);
        self.amount(highest);
        let byte_of = |cell: &f32| if *cell < 0.0 { UNSEEN_BYTE } else { (cell / highest * N_STEPS).round() as u8 };
        self.bytes.extend(cells.iter().map(byte_of));
    }

    /// Adds the hash, and returns the text.
    pub fn seal(mut self) -> String {
        self.bytes.extend(fnv1a(self.bytes.iter().copied()).to_le_bytes());
        STANDARD.encode(self.bytes)
    }
}

/// Reads the fields that a [`Writer`] has written, in the same order.
pub struct Reader<'a> {
    rest: &'a [u8],
}

impl Reader<'_> {
    /// Checks the text's hash, and has `read` take its fields.
    pub fn open<T>(text: &str, read: impl FnOnce(&mut Reader<'_>) -> Result<T, Damage>) -> Result<T, Damage> {
        if text.len() > MAX_TEXT_LEN {
            return Err(Damage::TooLong);
        }
        let bytes = STANDARD.decode(text.trim()).map_err(|_| Damage::NotBase64)?;
        let (body, hash) = bytes.split_last_chunk().ok_or(Damage::CutShort)?;
        if u64::from_le_bytes(*hash) != fnv1a(body.iter().copied()) {
            return Err(Damage::WrongChecksum);
        }
        read(&mut Reader { rest: body })
    }

    /// Whether every field has been read.
    pub fn is_at_end(&self) -> bool {
        self.rest.is_empty()
    }

    pub(crate) fn take<const N: usize>(&mut self) -> Result<[u8; N], Damage> {
        let (first, rest) = self.rest.split_first_chunk().ok_or(Damage::CutShort)?;
        self.rest = rest;
        Ok(*first)
    }

    /// Reads a workload's id.
    pub fn id(&mut self) -> Result<WorkloadId, Damage> {
        Ok(WorkloadId(u64::from_le_bytes(self.take()?)))
    }

    /// Reads a time since the Unix epoch.
    pub fn time(&mut self) -> Result<Duration, Damage> {
        Ok(Duration::from_secs(u32::from_le_bytes(self.take()?).into()))
    }

    /// Reads a number of either sign.
    pub fn number(&mut self) -> Result<f32, Damage> {
        let number = f32::from_le_bytes(self.take()?);
        if number.abs() <= MAX_AMOUNT { Ok(number) } else { Err(Damage::OutOfRange) }
    }

    /// Reads a number that cannot be negative.
    pub fn amount(&mut self) -> Result<f32, Damage> {
        Some(self.number()?).filter(|amount| *amount >= 0.0).ok_or(Damage::OutOfRange)
    }

    /// Reads a shape of `N` cells. One that was not seen is -1.
    pub fn shape<const N: usize>(&mut self) -> Result<[f32; N], Damage> {
        let highest = self.amount()?;
        Ok(self.take()?.map(|byte| if byte == UNSEEN_BYTE { -1.0 } else { f32::from(byte) / N_STEPS * highest }))
    }
}
