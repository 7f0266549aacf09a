//! Follows the settings that a program makes on a connection for reads. Each transaction there is
//! rolled back, so those that it would have kept must be made again.

/// Past this many the gateway forgets.
const MAX_KEPT: usize = 1000;

#[derive(Clone)]
pub struct Setting {
    pub statement: Vec<u8>,
    /// As a Bind message has them, after its two names.
    pub values: Vec<u8>,
}

#[derive(Default)]
pub struct Settings {
    /// Those of the present transaction.
    pending: Vec<Setting>,
    /// Each with how many were pending when it was made.
    savepoints: Vec<(Vec<u8>, usize)>,
    /// The program has committed these, and the server has not yet.
    pub committed: Vec<Setting>,
}

impl Settings {
    pub fn add(&mut self, setting: Setting) {
        if self.pending.len() + self.committed.len() < MAX_KEPT {
            self.pending.push(setting);
        }
    }

    pub fn commit(&mut self) {
        self.committed.append(&mut self.pending);
        self.savepoints.clear();
    }

    pub fn roll_back(&mut self) {
        self.pending.clear();
        self.savepoints.clear();
    }

    pub fn add_savepoint(&mut self, name: Vec<u8>) {
        if self.savepoints.len() < MAX_KEPT {
            self.savepoints.push((name, self.pending.len()));
        }
    }

    pub fn release(&mut self, name: &[u8]) {
        if let Some(at) = self.find(name) {
            self.savepoints.truncate(at);
        }
    }

    pub fn roll_back_to(&mut self, name: &[u8]) {
        if let Some(at) = self.find(name) {
            self.pending.truncate(self.savepoints[at].1);
            self.savepoints.truncate(at + 1);
        }
    }

    fn find(&self, name: &[u8]) -> Option<usize> {
        self.savepoints.iter().rposition(|(made, _)| made == name)
    }
}
