//! The members that a job wants of one range of an archive.

use std::collections::HashSet;
use std::sync::Arc;

use mapjob_commit::filter::MemberFilter;
use mapjob_commit::{NameTemplate, digest};
use mapjob_formats::{Archive, Member, MemberKind, Source};
use mapjob_model::spec::{FileInput, MapJobSpec};
use mapjob_model::task::scratch_folder;
use mapjob_model::{Error, FileRange, Reason, Result, Warning, clip_start};

use super::contents::Contents;
use crate::input::listing::{Marker, hidden_parts, is_bookkeeping, missed_by_case};

pub const CHECK_MEMBERS: &str = "check `members` and `exclude`. `*` stays within a folder, and `**/` crosses folders";

/// Which members a job reads, and how.
pub struct Selection {
    members: MemberFilter,
    /// Set if each member becomes a file of the output.
    names: Option<NameTemplate>,
    /// Whether a member is read out of order or beside others.
    in_any_order: bool,
    /// Whether planning is to find the `KEY=VALUE` folders of all members.
    pub finds_all_folders: bool,
}

impl Selection {
    /// `None` unless the job reads archives.
    pub fn of(spec: &MapJobSpec, input: &FileInput) -> Result<Option<Arc<Self>>> {
        if !input.archives {
            return Ok(None);
        }
        Ok(Some(Arc::new(Self {
            members: MemberFilter::of(input)?,
            names: spec.output_names().map(NameTemplate::new).transpose()?,
            in_any_order: input.format.is_read_in_any_order(),
            finds_all_folders: input.partition_columns == Some(true),
        })))
    }

    /// Whether the job says that it knows of a marker: it reads the log itself, or excludes it by name.
    fn knows(&self, url: &str, marker: Marker) -> bool {
        self.members.patterns.iter().any(|pattern| pattern.spells_out(marker.folder()))
            || self.members.filter.excludes_by_name(url, marker.folder())
    }
}

pub struct Members {
    selection: Arc<Selection>,
    archive: Archive,
    file: FileRange,
    /// `ARCHIVE!/`.
    folder: String,
    contents: Contents,
    /// Digests of the names of the members' outputs.
    outputs: HashSet<[u8; 16]>,
}

impl Members {
    /// It blocks, as all of its methods do.
    pub fn open(selection: &Arc<Selection>, file: FileRange, source: Arc<dyn Source>) -> Result<Self> {
        Ok(Self {
            selection: selection.clone(),
            archive: Archive::open(&file.path, source, file.range(), scratch_folder())?,
            folder: format!("{}!/", file.path),
            file,
            contents: Contents::default(),
            outputs: HashSet::new(),
        })
    }

    pub fn least_range(&self) -> Option<u64> {
        self.archive.least_range()
    }

    /// The next member that the job wants, and the name of its output if it has one of its own.
    pub fn next(&mut self) -> Result<Option<(Member, Option<String>)>> {
        while let Some(member) = self.archive.next_member()? {
            let folder_count = self.contents.folder_count();
            self.contents.observe(&member);
            let is_wanted = self.wants(&member)?;
            if self.contents.folder_count() > folder_count {
                self.check_marked_folders(false)?;
            }
            if is_wanted {
                return self.output_of(&member).map(|output| Some((member, output)));
            }
        }
        // Planning has been through all of an archive that it cut.
        if self.file.is_whole() {
            self.check_marked_folders(true)?;
            self.check_links()?;
        }
        Ok(None)
    }

    /// The member that [`Self::next`] has just given, as a whole file.
    pub fn read(&mut self, member: &Member, output: Option<String>) -> Result<(FileRange, Arc<dyn Source>)> {
        let source = self.archive.source_of(member, self.selection.in_any_order)?;
        let size = source.size();
        let path = self.archive.name_of(member);
        Ok((FileRange { path, start: 0, length: size, size, etag: String::new(), output }, source))
    }

    /// What the user should know once [`Self::next`] has given all.
    pub fn warning(&self) -> Option<Warning> {
        (!self.contents.has_files() && self.file.is_whole()).then(|| {
            let message = format!("none of the archive's members is read; if some should be, {CHECK_MEMBERS}");
            Warning::new("NoMembers", message).about(clip_start(&self.file.path, 600))
        })
    }

    fn check_marked_folders(&self, all_are_seen: bool) -> Result<()> {
        for (root, marker) in self.contents.marked_folders(all_are_seen) {
            let url = format!("{}{root}", self.folder);
            if !self.selection.knows(&url, *marker) {
                return Err(marker.refusal("the job", &url));
            }
        }
        Ok(())
    }

    fn check_links(&self) -> Result<()> {
        self.contents.dangling_link().map_or(Ok(()), |path| {
            let why = "the member is a symbolic link to what the job does not read from the archive; pack with \
                       `tar --dereference`, or add the link to `exclude`";
            Err(self.refusal(path, why))
        })
    }

    fn refusal(&self, path: &str, why: &str) -> Error {
        Error::new(Reason::CorruptInput, why).about(clip_start(&format!("{}{path}", self.folder), 600))
    }

    fn wants(&mut self, member: &Member) -> Result<bool> {
        let MemberFilter { patterns, filter } = &self.selection.members;
        let path = member.path.as_str();
        if member.kind == MemberKind::Folder || filter.excludes(&self.folder, path) {
            return Ok(false);
        }
        let matching: Vec<_> = patterns.iter().filter(|pattern| pattern.matches(path)).collect();
        let hidden: Vec<_> = hidden_parts(path).filter(|part| !matching.iter().any(|own| own.asks_for(part))).collect();
        if matching.is_empty() && !patterns.is_empty() {
            if hidden.is_empty() && patterns.iter().any(|pattern| pattern.misses_by_case(path)) {
                return Err(missed_by_case(&self.archive.name_of(member), "input.files.members"));
            }
            return Ok(false);
        }
        let is_empty = member.size == 0 && !matches!(member.kind, MemberKind::HardLink(_));
        let why = match &member.kind {
            _ if path.is_empty() || path.split('/').any(|part| part == "..") => {
                "the member's name leads out of the archive; to pass over it, add it to `exclude`"
            }
            _ if !hidden.is_empty() && (is_empty || hidden.iter().copied().any(is_bookkeeping)) => return Ok(false),
            _ if !hidden.is_empty() => {
                "the member has a name that starts with _ or ., and may be data all the same; to read it, spell out that \
                 start in `members`, as in [\"**\", \"**/_*\"], or else add it to `exclude`"
            }
            MemberKind::SymbolicLink(target) => {
                self.contents.add_link(path, target);
                return Ok(false);
            }
            MemberKind::Unreadable(what) => {
                &format!("the member is {what}, which MapJob does not read; pack it again, or add it to `exclude`")
            }
            _ if self.contents.add_file(path) => return Ok(true),
            // Unpacking keeps the last, and the first has been read by the time that is known.
            _ => "the archive holds two members of this name, as after `tar --update`; unpack it and pack it again",
        };
        Err(self.refusal(path, why))
    }

    /// It lies in the folder that the archive's own output name stands for.
    fn output_of(&mut self, member: &Member) -> Result<Option<String>> {
        let Some((template, folder)) = self.selection.names.as_ref().zip(self.file.output.as_ref()) else {
            return Ok(None);
        };
        let below = template.apply(&member.path);
        let about = |error: Error| error.about(clip_start(&self.archive.name_of(member), 600));
        let name = format!("{folder}/{below}");
        NameTemplate::check(if below.is_empty() { "" } else { &name }).map_err(about)?;
        if !self.outputs.insert(digest::of(&name)) {
            let message =
                format!("another member is written to {name:?} too; put {{dir}} and {{name}} in output.files.name");
            return Err(about(Error::new(Reason::InvalidSpec, message)));
        }
        Ok(Some(name))
    }
}
