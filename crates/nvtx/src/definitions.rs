//! Passing on what the program defines: category names, payload schemas, enums and counters.
//!
//! A forked child uses its parent's ids, but has its own part of the capture. So every definition is
//! kept, and a child repeats them all before it first needs one.

use std::collections::HashMap;
use std::ptr::null_mut;
use std::sync::Mutex;
use std::sync::atomic::{AtomicPtr, AtomicU64, Ordering};

use host::ForkLocal;
use model::{MarkerDefinition, Meaning};

use crate::LISTENER;

/// NVTX leaves the ids from here on to the tool.
const FIRST_DYNAMIC_ID: u64 = 1 << 32;

/// The head of the list of all definitions. It has no lock, since a forked child could inherit one that another
/// thread held.
static NEWEST: AtomicPtr<Node> = AtomicPtr::new(null_mut());

struct Node {
    definition: MarkerDefinition,
    older: AtomicPtr<Node>,
}

/// Defines a schema, an enum or a counter, and returns its id. A `chosen_id` of 0 asks for a new one.
pub fn register(domain: &str, chosen_id: u64, meaning: Meaning) -> u64 {
    static NEXT_ID: AtomicU64 = AtomicU64::new(FIRST_DYNAMIC_ID);
    let id = if chosen_id == 0 { NEXT_ID.fetch_add(1, Ordering::Relaxed) } else { chosen_id };
    define(MarkerDefinition { domain: domain.to_owned(), id, meaning });
    id
}

pub fn name_category(domain: &str, category: u32, name: &str) {
    // C++ programs often name a category each time they use it, and each definition is a write to disk.
    static NAMES: ForkLocal<Mutex<HashMap<(String, u32), String>>> = ForkLocal::new();
    let names = NAMES.get_or_init(Mutex::default);
    let previous = host::lock(names).insert((domain.to_owned(), category), name.to_owned());
    if previous.as_deref() != Some(name) {
        let meaning = Meaning::Category { name: name.to_owned() };
        define(MarkerDefinition { domain: domain.to_owned(), id: category.into(), meaning });
    }
}

/// Announces the definitions that this process inherited from its parent. It must come before anything that refers
/// to a definition, and does its work once in each process.
#[inline]
pub fn repeat_inherited() {
    static REPEATED: ForkLocal<()> = ForkLocal::new();
    let repeat = || {
        // SAFETY: nodes are leaked, so a link is null or valid.
        let follow = |link: &AtomicPtr<Node>| unsafe { link.load(Ordering::Acquire).as_ref() };
        let nodes = Vec::from_iter(std::iter::successors(follow(&NEWEST), |it| follow(&it.older)));
        nodes.iter().rev().for_each(|node| announce(&node.definition));
    };
    if REPEATED.get().is_none() {
        // The work comes after the flag is set, since a listener may make a marker that leads back here.
        host::on_own_stack(|| {
            let mut is_first = false;
            REPEATED.get_or_init(|| is_first = true);
            is_first.then(repeat);
        });
    }
}

fn define(definition: MarkerDefinition) {
    repeat_inherited();
    let node: &Node = Box::leak(Box::new(Node { definition, older: AtomicPtr::default() }));
    let _ = NEWEST.fetch_update(Ordering::AcqRel, Ordering::Acquire, |older| {
        node.older.store(older, Ordering::Relaxed);
        Some(std::ptr::from_ref(node).cast_mut())
    });
    announce(&node.definition);
}

fn announce(definition: &MarkerDefinition) {
    if let Some(listener) = LISTENER.get() {
        host::on_own_stack(|| listener.defined(definition));
    }
}
