//! What is known of a value that is made of an array of records.

use crate::node::NodeId;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Form {
    /// One array of the records' items.
    Array,
    /// A result for each item.
    Stream,
    /// The number of items.
    Length,
    /// A value that is made of the items, such as an object or a string.
    Other,
}

/// Filters that lead from a record to its items, and can run by themselves.
pub(super) type Steps = Vec<NodeId>;

/// What is known of results that are made of the whole array.
#[derive(Clone)]
pub(super) struct Trace {
    pub form: Form,
    pub steps: Option<Steps>,
    /// For each list in the results, the steps that decide how many items a record has in it. `None` if the order is lost.
    pub lists: Option<Vec<Steps>>,
}

impl Trace {
    pub fn records() -> Self {
        Self { form: Form::Array, steps: Some(Steps::new()), lists: Some(vec![Steps::new()]) }
    }

    pub fn is_in_place(&self) -> bool {
        self.lists.as_ref().is_some_and(|lists| lists.iter().all(Steps::is_empty))
    }

    pub fn changed_to(self, form: Form) -> Self {
        Self { form, steps: None, ..self }
    }

    pub fn shifted_if(self, may_shift: bool) -> Self {
        if may_shift { Self { steps: None, lists: None, ..self } } else { self }
    }

    /// With further steps, or `None` for those that cannot run by themselves.
    pub fn through(mut self, more: Option<&[NodeId]>, may_vary: bool) -> Self {
        self.steps = self.steps.zip(more).map(|(steps, more)| [&steps[..], more].concat());
        if may_vary {
            self.lists = self.steps.clone().map(|steps| vec![steps]);
        }
        self
    }

    /// For results that are made of several. A length counts only where there are no items.
    pub fn merge(traces: impl IntoIterator<Item = Option<Self>>) -> Option<Self> {
        traces.into_iter().flatten().reduce(|one, other| match (one.form, other.form) {
            (_, Form::Length) => one,
            (Form::Length, _) => other,
            (form, other_form) => {
                let mut lists = one.lists.zip(other.lists).map(|(own, others)| [own, others].concat());
                lists.iter_mut().for_each(Vec::dedup);
                Self { form: if form == other_form { form } else { Form::Other }, steps: None, lists }
            }
        })
    }

    /// The trace of a value that holds these results.
    pub fn held(self) -> Option<Self> {
        match self.form {
            Form::Length => None,
            Form::Stream => Some(self.changed_to(Form::Stream)),
            Form::Array | Form::Other => Some(self.changed_to(Form::Other)),
        }
    }
}
