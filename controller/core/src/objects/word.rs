//! Text that recurs all over a fleet, such as a label or a condition's type. Each distinct text is stored once.

use std::{
    borrow::Borrow,
    cell::RefCell,
    collections::HashSet,
    fmt,
    hash::{Hash, Hasher},
    ops::Deref,
    sync::Arc,
};

use serde::Deserialize;

/// One pointer wide.
#[derive(Clone, PartialEq, Eq, Deserialize)]
#[serde(from = "String")]
pub struct Word(Arc<Stored>);

#[derive(PartialEq, Eq)]
struct Stored {
    text: Box<str>,
    /// Where the first NUL is, or else the end. Labels are searched by the key before it.
    nul: usize,
}

#[derive(Default)]
struct Pool {
    words: HashSet<Word>,
    /// The size at which words that no object has any more are dropped.
    sweep_at: usize,
}

thread_local! {
    static POOL: RefCell<Pool> = RefCell::default();
}

impl Word {
    pub fn as_str(&self) -> &str {
        &self.0.text
    }

    pub(super) fn split_at_nul(&self) -> (&str, &str) {
        let Stored { text, nul } = self.0.as_ref();
        (text.get(..*nul).unwrap_or_default(), text.get(nul + 1..).unwrap_or_default())
    }
}

impl From<&str> for Word {
    fn from(text: &str) -> Self {
        POOL.with_borrow_mut(|pool| {
            if let Some(known) = pool.words.get(text) {
                return known.clone();
            }
            if pool.words.len() >= pool.sweep_at {
                pool.words.retain(|word| Arc::strong_count(&word.0) > 1);
                pool.sweep_at = pool.words.len() * 2 + 1_000;
            }
            let word = Self(Arc::new(Stored { text: text.into(), nul: text.find('\0').unwrap_or(text.len()) }));
            pool.words.insert(word.clone());
            word
        })
    }
}

impl From<String> for Word {
    fn from(text: String) -> Self {
        text.as_str().into()
    }
}

impl Default for Word {
    fn default() -> Self {
        "".into()
    }
}

impl Deref for Word {
    type Target = str;

    fn deref(&self) -> &str {
        self.as_str()
    }
}

impl Borrow<str> for Word {
    fn borrow(&self) -> &str {
        self
    }
}

impl Hash for Word {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.as_str().hash(state);
    }
}

impl PartialEq<&str> for Word {
    fn eq(&self, other: &&str) -> bool {
        self.as_str() == *other
    }
}

impl fmt::Display for Word {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.as_str().fmt(out)
    }
}

impl fmt::Debug for Word {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.as_str().fmt(out)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_word_is_stored_once_and_forgotten_ones_are_dropped() {
        let kept = Word::from("Ready");
        (0..10_000).for_each(|number| drop(Word::from(number.to_string())));
        assert!(POOL.with_borrow(|pool| pool.words.len()) < 1_100);
        assert!(Arc::ptr_eq(&kept.0, &Word::from("Ready").0));
    }
}
