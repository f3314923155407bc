//! Set-up that every MapJob program does once.

use std::io::{IsTerminal, Write};
use std::process::ExitCode;

use mapjob_model::{Result, redaction};
use tracing_subscriber::EnvFilter;

/// Call it first in `main`.
pub fn init_process() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    tune_glibc();
    hide_secrets_in_panics();
    // An error only means that the program chose a provider of its own.
    #[cfg(any(feature = "s3", feature = "databases", feature = "http"))]
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
}

#[cfg(all(target_os = "linux", target_env = "gnu"))]
fn tune_glibc() {
    unsafe extern "C" {
        fn __nss_configure_lookup(database: *const libc::c_char, services: *const libc::c_char) -> libc::c_int;
    }
    if cfg!(target_feature = "crt-static") {
        // A static program cannot load the name-service modules that a user's image may name.
        // SAFETY: both arguments are C strings that live for ever.
        unsafe { __nss_configure_lookup(c"hosts".as_ptr(), c"files dns".as_ptr()) };
    }
    // Transfer buffers get mappings of their own, so that memory follows what is in use, not the heap's history.
    keep_on_heap(2 << 20);
}

/// The pages of a Parquet file often take several megabytes. With a mapping for each, a quarter of the time would go into
/// page faults.
pub(crate) fn reuse_large_buffers() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    keep_on_heap(8 << 20);
}

#[cfg(all(target_os = "linux", target_env = "gnu"))]
fn keep_on_heap(largest: libc::c_int) {
    // SAFETY: mallopt takes plain numbers and may be called at any time.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, largest);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 2 * largest);
    }
}

/// The process's stderr, with the values of Secrets hidden. Each write must be of whole lines.
pub(crate) struct Log;

impl Write for Log {
    fn write(&mut self, lines: &[u8]) -> std::io::Result<usize> {
        std::io::stderr().write_all(&redaction::hide(lines)).map(|()| lines.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

/// Rust's own hook would print a message as it is, and a mapper's panic may quote a secret.
fn hide_secrets_in_panics() {
    let usual = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        let text = format!("{panic}\n");
        match redaction::find(text.as_bytes()).is_empty() {
            true => usual(panic),
            false => drop(Log.write_all(text.as_bytes())),
        }
    }));
}

/// Sends logs to stderr: JSON from `info` up, or text from `warn` up. `RUST_LOG` overrides the level.
pub fn init_logging(json: bool) {
    let default = if json { "info,aws=error" } else { "warn,aws=error" };
    let filter = EnvFilter::try_from_default_env().unwrap_or_else(|_| EnvFilter::new(default));
    let logs = tracing_subscriber::fmt().with_env_filter(filter).with_writer(|| Log).with_target(false);
    // An error only means that the program set up logging of its own.
    let _ = if json {
        logs.json().flatten_event(true).with_span_list(false).try_init()
    } else {
        let colour = std::io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none();
        logs.with_ansi(colour).without_time().try_init()
    };
}

/// Listens for SIGINT and SIGTERM from now on. The future ends at the first.
pub fn stop_signal() -> std::io::Result<impl Future<Output = ()> + Send> {
    use tokio::signal::unix::{SignalKind, signal};
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}

/// Prints an error, and gives the exit code to end with.
pub fn complain(message: &str, code: u8) -> ExitCode {
    eprintln!("error: {}", redaction::hidden(message));
    ExitCode::from(code)
}

/// Runs the whole of a program's work on a runtime of its own.
pub fn block_on(work: impl Future<Output = Result<()>>) -> Result<()> {
    // A pod with no CPU limit sees all of its node's cores, and one task's transfers need only a few.
    let threads = std::thread::available_parallelism().map_or(1, usize::from).clamp(2, 4);
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(threads).enable_all().build()?;
    let result = runtime.block_on(Box::pin(work));
    runtime.shutdown_background();
    result
}
