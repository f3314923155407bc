//! The ledger: a job's records, kept in its output. `docs/architecture.md` gives their names and forms.

mod columns;
mod encoding;
mod folder;
mod loaded_inputs;
mod mapper;
mod owner;
mod plan;
mod publication;
mod records;
mod run_ledger;
mod settings;
mod store;
#[cfg(feature = "databases")]
mod table;

pub use self::encoding::{VERSION, damaged, decode, encode, superseded};
pub use self::folder::FolderLedger;
pub use self::loaded_inputs::{LoadedInput, LoadedInputs};
pub use self::mapper::MapperDigest;
pub use self::owner::{IncrementalRun, Owner};
pub use self::plan::StoredPlan;
pub use self::publication::{InventoryId, PublicationState, Replaces};
#[cfg(feature = "databases")]
pub use self::records::Summary;
pub use self::records::{BadRecordsFile, Increment, PlanRecord, PlanSummary, Slot, Start, Tally, all_have_key};
pub use self::run_ledger::RunLedger;
pub use self::settings::{SettingsDigest, history_name};
pub use self::store::Ledger;
#[cfg(feature = "databases")]
pub use self::table::{LedgerTable, OwnerTest, TableLedger};
