//! What each kind of record must say about itself. Nothing here has a default, so an omission does not compile.

use super::Placement;
use crate::{Column, Domain, Request};

/// What holds for every record of one kind.
pub struct Declaration {
    /// The stem of the kind's output files, such as `memory_copy`.
    pub name: &'static str,
    /// What the closing lines call one record.
    pub noun: &'static str,
    /// The domain that asks for the kind. A call has none, since its layer decides.
    pub domain: Option<Domain>,
    /// When the injector asks the back ends for the kind. Calls, markers and counters have services of their own.
    pub recorded: Condition,
    /// When the outputs show the kind. A kind that is never shown only adds to other records.
    pub shown: Condition,
    /// The kind's own fields. Outputs add what every event has, and the placement of GPU work.
    pub columns: &'static [Column],
}

#[derive(Clone, Copy)]
pub enum Condition {
    Always,
    Never,
    /// The request traces the kind's domain.
    DomainIsTraced,
    If(fn(&Request) -> bool),
}

impl Declaration {
    pub fn is_recorded(&self, request: &Request) -> bool {
        self.holds(self.recorded, request)
    }

    pub fn is_shown(&self, request: &Request) -> bool {
        self.holds(self.shown, request)
    }

    fn holds(&self, condition: Condition, request: &Request) -> bool {
        match condition {
            Condition::Always => true,
            Condition::Never => false,
            Condition::DomainIsTraced => self.domain.is_some_and(|domain| request.traces(domain)),
            Condition::If(test) => test(request),
        }
    }

    /// The column of that name. In a constant, a name that the kind lacks is a compile error.
    pub const fn column(&self, name: &str) -> &'static Column {
        let mut index = 0;
        while index < self.columns.len() {
            if self.columns[index].name.eq_ignore_ascii_case(name) {
                return &self.columns[index];
            }
            index += 1;
        }
        panic!("the kind declares no such column")
    }
}

/// What differs between the records of one kind.
pub trait RecordBody {
    /// What the record is shown as.
    fn name(&self) -> Name<'_>;

    /// The name by which a client of the SDK chooses among the kind's records, such as `HOST_TO_DEVICE`.
    fn operation(&self) -> &'static str;

    /// Where the record ran, if it is work that keeps a GPU busy.
    fn placement(&self) -> Option<&Placement>;

    /// Passes each id that the record holds through `ids`. Returns `None` if one of them is unknown.
    fn renumber(&mut self, ids: &mut impl Renumber) -> Option<()>;
}

/// A record's name, or the id under which the process announced it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Name<'a> {
    Fixed(&'static str),
    /// Text from the program.
    Given(&'a crate::Text),
    Function(u32),
    KernelSymbol(u32),
    Graph(u32),
}

/// Replaces one numbering with another. A method returns `None` for an id that it does not know.
pub trait Renumber {
    fn device(&mut self, device: &mut u32) -> Option<()>;
    fn context(&mut self, context: &mut u32);
    fn function(&mut self, function: &mut u32) -> Option<()>;
    fn kernel_symbol(&mut self, symbol: &mut u32) -> Option<()>;
    fn counter_set(&mut self, set: &mut u32) -> Option<()>;
    /// Renumbers the device, the context and the stream, and clears the queue.
    fn stream(&mut self, placement: &mut Placement) -> Option<()>;
    /// Renumbers the device, the context, the stream and the queue.
    fn queue(&mut self, placement: &mut Placement) -> Option<()>;
}
