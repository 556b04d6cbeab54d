//! The program in the real tier's images. It does what its arguments say.
//!
//! The test bed compiles it with `rustc` alone, so it uses only the standard library.

#[path = "../script.rs"]
mod script;

use std::fs::File;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Read, Write};
use std::net::TcpListener;
use std::process::ExitCode;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use script::{Ending, Script};

const SIGTERM: i32 = 15;
/// A container without a memory limit must not exhaust the host.
const MOST_MEBIBYTES: usize = 512;

static TERMINATED: AtomicBool = AtomicBool::new(false);

fn main() -> io::Result<ExitCode> {
    let started = Instant::now();
    catch_sigterm();
    let words: Vec<_> = std::env::args().skip(1).collect();
    let mut script = Script::default();
    // A pod's sandbox runs this program too, and must leave the port to the containers.
    if words != ["--pause"] {
        let node = std::env::var("TESTBED_NODE").unwrap_or_default();
        script = Script::parse(&words, &node, count_earlier_runs(&words)?);
        // Of a pod's containers, the first to start answers all probes.
        if let Ok(listener) = TcpListener::bind("0.0.0.0:8080") {
            let script = script.clone();
            std::thread::spawn(move || answer_probes(&listener, &script, started));
        }
    }
    let mut lines = script.lines.iter().peekable();
    let mut terminated = None;
    loop {
        let age = started.elapsed();
        while let Some((_, line)) = lines.next_if(|(at, _)| *at <= age) {
            writeln!(io::stdout(), "{line}")?;
        }
        match script.ending.filter(|(at, _)| *at <= age) {
            Some((_, Ending::Exit(code))) => return Ok(code.into()),
            Some((_, Ending::OutOfMemory)) => return Err(exhaust_memory()),
            None => {}
        }
        if TERMINATED.load(Ordering::Relaxed)
            && *terminated.get_or_insert(age) + script.stop_after <= age
        {
            return Ok(ExitCode::SUCCESS);
        }
        std::thread::sleep(Duration::from_millis(100));
    }
}

/// Process 1 ignores a signal for which it has no handler.
#[expect(unsafe_code, reason = "the standard library cannot handle signals")]
fn catch_sigterm() {
    extern "C" fn note(_: i32) {
        TERMINATED.store(true, Ordering::Relaxed);
    }
    unsafe extern "C" {
        fn signal(number: i32, handler: extern "C" fn(i32)) -> usize;
    }
    // SAFETY: the handler only stores to an atomic.
    unsafe { signal(SIGTERM, note) };
}

/// `/dev/shm` belongs to the pod, so it outlasts a container's restarts.
fn count_earlier_runs(words: &[String]) -> io::Result<usize> {
    let mut name = DefaultHasher::new();
    words.hash(&mut name);
    let path = format!("/dev/shm/runs-{:x}", name.finish());
    let mut tally = File::options().create(true).append(true).open(path)?;
    let earlier = tally.metadata()?.len();
    tally.write_all(b"|")?;
    usize::try_from(earlier).map_err(io::Error::other)
}

fn answer_probes(listener: &TcpListener, script: &Script, started: Instant) {
    for mut connection in listener.incoming().flatten() {
        let status = if script.is_healthy(started.elapsed()) {
            "200 OK"
        } else {
            "503 Service Unavailable"
        };
        let _ = connection.read(&mut [0; 4096]).and_then(|_| {
            connection.write_all(
                format!("HTTP/1.1 {status}\r\ncontent-length: 0\r\nconnection: close\r\n\r\n")
                    .as_bytes(),
            )
        });
    }
}

fn exhaust_memory() -> io::Error {
    // containerd misses a kill that comes before it has begun to watch the container's cgroup.
    std::thread::sleep(Duration::from_millis(500));
    let hoard: Vec<_> = (0..MOST_MEBIBYTES).map(|_| vec![1_u8; 1 << 20]).collect();
    std::hint::black_box(hoard);
    io::Error::other("`oom` needs a memory limit below 512Mi")
}
