//! The processors that a release is built for, and what it takes to build for another than ours.

use std::env::consts::ARCH;
use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};
use clap::ValueEnum;
use moorline_testbed::programs::on_path;

use crate::cargo;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(super) enum Processor {
    #[value(name = "x86_64", alias = "amd64")]
    Amd64,
    #[value(name = "aarch64", alias = "arm64")]
    Arm64,
}

impl Processor {
    /// As `uname -m` has it.
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Amd64 => "x86_64",
            Self::Arm64 => "aarch64",
        }
    }

    /// OCI has the same.
    pub(super) fn debian_name(self) -> &'static str {
        match self {
            Self::Amd64 => "amd64",
            Self::Arm64 => "arm64",
        }
    }

    pub(super) fn target(self) -> String {
        format!("{}-unknown-linux-gnu", self.name())
    }

    pub(super) fn is_ours(self) -> bool {
        self.name() == ARCH
    }

    /// The Debian package of the C library that is linked in.
    pub(super) fn c_library(self) -> String {
        match self.is_ours() {
            true => "libc6".to_owned(),
            false => format!("libc6-{}-cross", self.debian_name()),
        }
    }

    /// Says what is missing to build for it and to run the result.
    pub(super) fn prepare(self) -> Result<()> {
        if self.is_ours() {
            return Ok(());
        }
        ensure!(
            on_path(&self.linker()).is_some() && on_path(&self.emulator()).is_some(),
            "building for {} needs Debian's packages crossbuild-essential-{} and qemu-user",
            self.name(),
            self.debian_name()
        );
        cargo::add_target(&self.target())
    }

    /// Makes a build of cargo a cross-compilation.
    pub(super) fn aim(self, build: &mut Command) {
        let name = self.target().to_uppercase().replace('-', "_");
        build
            .args(["--target", &self.target()])
            .env(format!("CARGO_TARGET_{name}_LINKER"), self.linker());
    }

    /// Runs a static program of this processor, with an empty environment.
    pub(super) fn command(self, program: &Path) -> Command {
        let emulator = on_path(&self.emulator()).filter(|_| !self.is_ours());
        let mut command = Command::new(emulator.as_deref().unwrap_or(program));
        command.env_clear().args(emulator.map(|_| program));
        command
    }

    fn linker(self) -> String {
        format!("{}-linux-gnu-gcc", self.name())
    }

    fn emulator(self) -> String {
        format!("qemu-{}", self.name())
    }
}
