//! Nothing that the shell writes is obeyed by git outside.
