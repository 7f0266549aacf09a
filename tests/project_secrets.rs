//! Secrets in a project's ordinary files stay out of the transcript.
