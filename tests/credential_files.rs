//! A credential's file gives the value that its format's usual parsers give, or an error.
