//! What is known of a filter's results before it runs: where in them the records are.

use std::rc::Rc;

use crate::node::NodeId;

#[derive(Clone, Default, PartialEq)]
pub(crate) struct Shape {
    /// How many arrays are around the core.
    depth: usize,
    core: Core,
}

#[derive(Clone, Default, PartialEq)]
enum Core {
    /// There is no result.
    Nothing,
    #[default]
    Unknown,
    Record,
    /// A record whose fields have each gone through these filters.
    Renamed(Rc<[EntryFilter]>),
    /// An object that the filter has built, with these keys.
    Built(Rc<[String]>),
    /// What `to_entries` has made of one field of such an object, or of a record.
    Field(Rc<Shape>),
    /// A record as the `value` of an object that `to_entries` has made.
    Entry,
    /// An array such as `[., $records]`. For each item that holds records, it has how many arrays are around them.
    Tuple(Rc<[Option<usize>]>),
}

/// A filter that gets what `to_entries` makes of a field.
#[derive(Clone, PartialEq)]
pub(crate) struct EntryFilter {
    pub node: NodeId,
    /// The constant of each variable in its scope, the latest last.
    pub variables: Vec<NodeId>,
}

impl Shape {
    pub const NOTHING: Self = Self { depth: 0, core: Core::Nothing };
    pub const UNKNOWN: Self = Self { depth: 0, core: Core::Unknown };
    pub const RECORD: Self = Self { depth: 0, core: Core::Record };

    fn records(depth: Option<usize>) -> Self {
        depth.map_or(Self::UNKNOWN, |depth| Self { depth, core: Core::Record })
    }

    pub fn built(keys: &[&str]) -> Self {
        Self { depth: 0, core: Core::Built(keys.iter().map(|key| (*key).into()).collect()) }
    }

    /// Whether it is one object of which something is known.
    pub fn is_object(&self) -> bool {
        self.depth == 0 && matches!(self.core, Core::Record | Core::Renamed(_) | Core::Built(_))
    }

    /// Whether it is an object that was built without this key.
    pub fn lacks(&self, name: &str) -> bool {
        matches!(&self.core, Core::Built(keys) if self.depth == 0 && keys.iter().all(|key| key != name))
    }

    pub fn renaming(&self) -> Option<Rc<[EntryFilter]>> {
        if let (0, Core::Renamed(filters)) = (self.depth, &self.core) { Some(filters.clone()) } else { None }
    }

    /// Whether it is what `to_entries` makes of a field of a known object.
    pub fn is_field(&self) -> bool {
        self.depth == 0 && matches!(self.core, Core::Field(_))
    }

    /// The shape of such a field once it has gone through `filter`.
    pub fn through(&self, filter: EntryFilter) -> Self {
        let Core::Field(whole) = &self.core else { return Self::UNKNOWN };
        let earlier = match &whole.core {
            Core::Record => &[][..],
            Core::Renamed(filters) => filters,
            _ => return Self::UNKNOWN,
        };
        let renamed = Core::Renamed(earlier.iter().cloned().chain([filter]).collect());
        Self { depth: 0, core: Core::Field(Rc::new(Self { depth: 0, core: renamed })) }
    }

    pub fn tuple(items: &[Self]) -> Self {
        if let [first, others @ ..] = items
            && others.iter().all(|other| other == first)
        {
            return first.clone().in_array();
        }
        let depths = items.iter().map(|item| (item.core == Core::Record).then_some(item.depth));
        Self { depth: 0, core: Core::Tuple(depths.collect()) }
    }

    /// The shape of results that may have either.
    pub fn or(self, other: Self) -> Self {
        match self {
            _ if self == Self::NOTHING => other,
            _ if other == Self::NOTHING || self == other => self,
            _ => Self::UNKNOWN,
        }
    }

    pub fn in_array(self) -> Self {
        match self.core {
            Core::Nothing | Core::Unknown => Self::UNKNOWN,
            core => Self { depth: self.depth + 1, core },
        }
    }

    /// The shape of `.[]`.
    pub fn item(&self) -> Self {
        self.depth.checked_sub(1).map_or(Self::UNKNOWN, |depth| Self { depth, core: self.core.clone() })
    }

    /// The shape of `.[position]`. `None` stands for any.
    pub fn item_at(&self, position: Option<usize>) -> Self {
        match (self.depth, &self.core, position) {
            (0, Core::Tuple(depths), Some(position)) => Self::records(depths.get(position).copied().flatten()),
            _ => self.item(),
        }
    }

    pub fn field(&self, name: &str) -> Self {
        Self::records((self.depth == 0 && self.core == Core::Entry && name == "value").then_some(0))
    }

    /// The shape of what a built-in function makes of this one, if its name alone tells.
    pub fn after(&self, function: &str) -> Option<Self> {
        Some(match (function, self.depth, &self.core) {
            ("error" | "halt" | "halt_error", ..) => Self::NOTHING,
            ("sort" | "unique" | "reverse" | "_sort_by" | "_unique_by", ..) => self.item().in_array(),
            ("_group_by", ..) => self.item().in_array().in_array(),
            ("min" | "max" | "_min_by" | "_max_by", ..) => self.item(),
            ("to_entries", 1, Core::Record) => Self { depth: 1, core: Core::Entry },
            ("to_entries", ..) if self.is_object() => Self { depth: 1, core: Core::Field(Rc::new(self.clone())) },
            ("from_entries", 1, Core::Field(whole)) => Self::clone(whole),
            ("transpose", 0, Core::Tuple(depths)) => {
                let depths = depths.iter().map(|depth| depth.and_then(|depth| depth.checked_sub(1)));
                Self { depth: 1, core: Core::Tuple(depths.collect()) }
            }
            _ => return None,
        })
    }
}
