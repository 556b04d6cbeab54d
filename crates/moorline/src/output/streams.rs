//! Writing to stdout and stderr without panicking when they are closed.

use std::io::{self, ErrorKind, Write};
use std::time::Duration;

use super::line::{Line, Tone, render_all};

/// There is nowhere to report that stderr is broken.
pub(crate) fn to_stderr(text: &str) {
    let _ = write_all(&mut io::stderr().lock(), text.as_bytes());
}

pub(crate) fn to_stdout(text: &str) -> io::Result<()> {
    write_all(&mut io::stdout().lock(), text.as_bytes())
}

pub(crate) fn error_line(message: impl std::fmt::Display) -> Line {
    Line::new(Tone::Bad, "error: ").then(Tone::Plain, message)
}

/// Prints a command's whole result, and gives its exit code. Data that was cut short is a failure.
pub(crate) fn print_result(text: &str) -> u8 {
    let Err(error) = to_stdout(text) else {
        return 0;
    };
    if error.kind() != ErrorKind::BrokenPipe {
        to_stderr(&render_all(
            &[error_line(format!("cannot write to stdout: {error}"))],
            false,
        ));
    }
    1
}

/// Some CI runners hand over non-blocking pipes, on which a full buffer is no reason to give up.
fn write_all(stream: &mut impl Write, mut bytes: &[u8]) -> io::Result<()> {
    loop {
        let step = if bytes.is_empty() {
            stream.flush().map(|()| 0)
        } else {
            stream.write(bytes)
        };
        match step {
            Ok(0) if bytes.is_empty() => return Ok(()),
            Ok(0) => return Err(ErrorKind::WriteZero.into()),
            Ok(written) => bytes = bytes.get(written..).unwrap_or_default(),
            Err(error)
                if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) =>
            {
                std::thread::sleep(Duration::from_millis(5));
            }
            Err(error) => return Err(error),
        }
    }
}
