//! What the servers hold, and how requests reach them.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::{Arc, Mutex, MutexGuard};
use std::task::Poll;

use bytes::Bytes;
use mapjob_model::{Error, Reason, Result};

use crate::ledger::Owner;

pub const MANIFEST: &str = "out/_SUCCESS";

#[derive(Clone, Default)]
pub struct Object {
    pub bytes: Bytes,
    /// The id of the upload that made it. A record has none.
    pub tag: String,
}

#[derive(Clone)]
pub struct Unfinished {
    pub key: String,
    pub bytes: Bytes,
    /// The epoch of the attempt that began it, if an attempt did.
    pub epoch: u64,
}

pub struct Manifest {
    pub bytes: Bytes,
    /// The [`State::outputs`] as they were when it was written.
    pub outputs: BTreeMap<String, String>,
}

#[derive(Default)]
pub struct State {
    /// By whole key, in one bucket.
    pub objects: BTreeMap<String, Object>,
    /// By id.
    pub uploads: BTreeMap<String, Unfinished>,
    /// Files that a DELETE has ever named.
    pub deleted: BTreeSet<String>,
    /// `mapjob_ledger`, by run and name.
    pub ledger_rows: BTreeMap<(String, String), Bytes>,
    /// The output table: the run and the split of each row, or an incremental job's record.
    pub rows: Vec<(String, u32)>,
    /// The rows of each staging table.
    pub staging: BTreeMap<String, Vec<(String, u32)>>,
    /// The names of the jobs that have put staged rows into the table.
    pub publishers: Vec<String>,
    /// The names under which a `Replace` has noted its intent.
    pub noted: BTreeSet<String>,
    /// By uid: whether a job's name was among those when it first began.
    pub began_after_note: BTreeMap<String, bool>,
    /// Whether a run has been founded that adds to the table's rows.
    pub has_load: bool,
    /// For incremental jobs: the version and the size of each input file or row, by name.
    pub input: BTreeMap<String, (u32, u64)>,
    /// Rises with each change of a file that readers see.
    pub version: u64,
    /// Each `_SUCCESS` that was written.
    pub manifests: Vec<Manifest>,
    /// Whether a DELETE has named the last one.
    pub may_lack_manifest: bool,
    /// Whether any upload has expired.
    pub has_expired: bool,
    /// The first thing that a server was asked to do and should not have been.
    pub misdeed: Option<String>,
    /// Stands for a commit that records no removals.
    pub forgets_removals: bool,
    /// Stands for a commit that founds a table's run without looking again for another.
    pub founds_blindly: bool,
    /// Stands for a `Replace` that notes no intent.
    pub forgets_intent: bool,
    pub uploads_begun: u64,
    /// Whether each request to the bucket is printed as it arrives.
    pub is_traced: bool,
    decoded: RefCell<HashMap<Bytes, Arc<Owner>>>,
}

impl State {
    /// The tag of each file that readers take for output.
    pub fn outputs(&self) -> BTreeMap<String, String> {
        let is_output = |key: &str| ["out/part-", "out/whole-", "out/made-"].iter().any(|start| key.starts_with(start));
        let files = self.objects.iter().filter(|(key, _)| is_output(key));
        files.map(|(key, file)| (key.clone(), file.tag.clone())).collect()
    }

    /// The folder's owners, the latest first.
    pub fn owners(&self) -> impl Iterator<Item = Arc<Owner>> {
        let records = self.objects.range("out/_mapjob/owner/".to_owned().."out/_mapjob/owner0".to_owned()).rev();
        records.map(|(_, record)| self.decode(&record.bytes))
    }

    /// The owners of the table's runs.
    pub fn table_owners(&self) -> impl Iterator<Item = Arc<Owner>> {
        self.ledger_rows.iter().filter(|((_, name), _)| name == "owner").map(|(_, stored)| self.decode(stored))
    }

    /// The checks ask for the same few owners at every step.
    fn decode(&self, stored: &Bytes) -> Arc<Owner> {
        let mut decoded = self.decoded.borrow_mut();
        decoded.entry(stored.clone()).or_insert_with(|| Arc::new(Owner::decode(stored.clone()).unwrap())).clone()
    }

    pub fn has_staged(&self) -> bool {
        self.owners().any(|owner| owner.publication.is_some())
    }
}

type Late = Box<dyn FnOnce(&mut State) + Send>;

struct Wire {
    random: fastrand::Rng,
    /// Chances in a thousand that a request meets a fault.
    faults: u32,
    /// Requests that their senders gave up on.
    late: Vec<Late>,
}

pub struct Network {
    state: Arc<Mutex<State>>,
    wire: Mutex<Wire>,
}

/// Lets other actors go first.
pub async fn turn() {
    let mut waited = false;
    std::future::poll_fn(|context| {
        context.waker().wake_by_ref();
        if std::mem::replace(&mut waited, true) { Poll::Ready(()) } else { Poll::Pending }
    })
    .await;
}

impl Network {
    pub fn new(seed: u64, faults: u32) -> Arc<Self> {
        let wire = Wire { random: fastrand::Rng::with_seed(seed), faults, late: Vec::new() };
        Arc::new(Self { state: Arc::default(), wire: Mutex::new(wire) })
    }

    /// A way to the same servers that has no faults.
    pub fn calm(&self) -> Arc<Self> {
        let wire = Wire { random: fastrand::Rng::with_seed(0), faults: 0, late: Vec::new() };
        Arc::new(Self { state: self.state.clone(), wire: Mutex::new(wire) })
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    pub fn end_faults(&self) {
        self.wire.lock().unwrap().faults = 0;
    }

    /// Delivers one of the requests that were given up on. False if there is none.
    pub fn deliver_late(&self) -> bool {
        let mut wire = self.wire.lock().unwrap();
        let count = wire.late.len();
        let Some(chosen) = wire.random.choice(0..count) else { return false };
        wire.late.swap_remove(chosen)(&mut self.state());
        true
    }

    /// Sends a request once. After an error it has been carried out, or will be later.
    pub async fn send_once<T>(&self, act: impl FnOnce(&mut State) -> T + Send + 'static) -> Result<T> {
        turn().await;
        let answer = {
            let mut wire = self.wire.lock().unwrap();
            let is_faulty = wire.random.u32(..1000) < wire.faults;
            if is_faulty && wire.random.bool() {
                wire.late.push(Box::new(move |state| drop(act(state))));
                None
            } else {
                Some(act(&mut self.state())).filter(|_| !is_faulty)
            }
        };
        turn().await;
        answer.ok_or_else(|| Error::new(Reason::StoreUnreachable, "no answer"))
    }

    /// Sends a request, and once more if no answer comes, as the S3 client does. It also tells whether it repeated it.
    pub async fn send<T>(&self, act: impl FnOnce(&mut State) -> T + Clone + Send + 'static) -> Result<(T, bool)> {
        if let Ok(answer) = self.send_once(act.clone()).await {
            return Ok((answer, false));
        }
        Ok((self.send_once(act).await?, true))
    }
}
