//! Enough of 64-bit little-endian ELF to vet a program, and to write the smallest useful one.

use anyhow::{Context, Result, bail, ensure};

pub(super) const MAGIC: &[u8] = b"\x7fELF";
/// 64 bits, little-endian, version 1.
const CLASS: [u8; 3] = [2, 1, 1];
const HEADER_LEN: u64 = 64;
const SEGMENT_LEN: u64 = 56;
const ET_EXEC: u64 = 2;
const ET_DYN: u64 = 3;
const PT_LOAD: u64 = 1;
const PT_INTERP: u64 = 3;

// Both call `rt_sigaction(SIGCHLD, &{SIG_IGN}, NULL, 8)`, so that the kernel reaps orphans, and then sleep for ever.
const PAUSE_X86_64: [&[u8]; 11] = [
    &[0x31, 0xd2],             // xor edx, edx
    &[0x52, 0x52, 0x52],       // push rdx, three times
    &[0x6a, 0x01],             // push SIG_IGN
    &[0x48, 0x89, 0xe6],       // mov rsi, rsp
    &[0xbf, 17, 0, 0, 0],      // mov edi, SIGCHLD
    &[0x41, 0xba, 8, 0, 0, 0], // mov r10d, 8
    &[0xb8, 13, 0, 0, 0],      // mov eax, rt_sigaction
    &[0x0f, 0x05],             // syscall
    &[0xb8, 34, 0, 0, 0],      // again: mov eax, pause
    &[0x0f, 0x05],             // syscall
    &[0xeb, 0xf7],             // jmp again
];
const PAUSE_AARCH64: [u32; 15] = [
    0xa9bf7fff, // stp xzr, xzr, [sp, -16]!
    0xd2800020, // mov x0, SIG_IGN
    0xa9bf7fe0, // stp x0, xzr, [sp, -16]!
    0xd2800220, // mov x0, SIGCHLD
    0x910003e1, // mov x1, sp
    0xd2800002, // mov x2, 0
    0xd2800103, // mov x3, 8
    0xd28010c8, // mov x8, rt_sigaction
    0xd4000001, // svc 0
    0xd2800000, // again: mov x0, 0
    0xd2800001, // mov x1, 0
    0xd2800003, // mov x3, 0
    0xd2800928, // mov x8, ppoll
    0xd4000001, // svc 0
    0x17fffffb, // b again
];

/// By its number in an ELF header.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Machine {
    X86_64 = 62,
    Aarch64 = 183,
}

impl Machine {
    pub(super) fn current() -> Result<Self> {
        match std::env::consts::ARCH {
            "x86_64" => Ok(Self::X86_64),
            "aarch64" => Ok(Self::Aarch64),
            other => bail!("images are made for x86-64 and aarch64 only, not {other}; in a lab, use virtual nodes"),
        }
    }

    /// As images and Go name it.
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::X86_64 => "amd64",
            Self::Aarch64 => "arm64",
        }
    }

    /// Refuses a program that could not run here with nothing else in its image.
    pub(super) fn check_static(self, program: &[u8]) -> Result<()> {
        let field = |at: u64, len: usize| {
            let bytes = usize::try_from(at).ok().and_then(|at| program.get(at..)?.get(..len));
            let number = bytes.map(|bytes| bytes.iter().rfold(0, |number, byte| number << 8 | u64::from(*byte)));
            number.context("it is cut short; build or copy it again")
        };
        ensure!(program.starts_with(MAGIC), "it is not a Linux program (ELF); for an image archive, leave out --tag");
        let is_native = field(18, 2)? == self as u64 && program[4..7] == CLASS;
        ensure!(is_native, "it is for another kind of processor; build it for linux/{}", self.name());
        let is_program = matches!(field(16, 2)?, ET_EXEC | ET_DYN) && field(24, 8)? != 0;
        ensure!(is_program, "it is a library or an object file; pass a program");
        let (table, entry_len) = (field(32, 8)?, field(54, 2)?);
        for i in 0..field(56, 2)? {
            ensure!(
                field(table.saturating_add(i * entry_len), 4)? != PT_INTERP,
                "it is dynamically linked, and the image would have no libraries; link it statically, for example \
                 with CGO_ENABLED=0, a musl target or -static"
            );
        }
        Ok(())
    }

    /// A program that holds a pod's namespaces open.
    pub(super) fn pause(self) -> Vec<u8> {
        const BASE: u64 = 0x40_0000;
        const CODE_AT: u64 = HEADER_LEN + SEGMENT_LEN;
        let code = match self {
            Self::X86_64 => PAUSE_X86_64.concat(),
            Self::Aarch64 => PAUSE_AARCH64.map(u32::to_le_bytes).concat(),
        };
        let len = CODE_AT + code.len() as u64;
        #[rustfmt::skip]
        let fields = [
            // Type, machine, version, entry point, where the segments and the sections are, flags.
            (ET_EXEC, 2), (self as u64, 2), (1, 4), (BASE + CODE_AT, 8), (HEADER_LEN, 8), (0, 8), (0, 4),
            // The lengths of this header and of a segment's, one segment, no sections.
            (HEADER_LEN, 2), (SEGMENT_LEN, 2), (1, 2), (0, 6),
            // The whole file, readable and executable, at BASE, aligned for pages of up to 64 KiB.
            (PT_LOAD, 4), (5, 4), (0, 8), (BASE, 8), (BASE, 8), (len, 8), (len, 8), (0x1_0000, 8),
        ];
        let headers = fields.into_iter().flat_map(|(value, len)| value.to_le_bytes().into_iter().take(len));
        [MAGIC, &CLASS, &[0; 9]].concat().into_iter().chain(headers).chain(code).collect()
    }
}
