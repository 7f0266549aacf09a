//! What the supervisor itself reads or runs on the operator's word, outside any sandbox.
