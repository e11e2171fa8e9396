//! Loading a hub: finding it, reading its files, reporting their mistakes, and typing its tools' arguments.

mod arguments;
mod files;
mod layouts;
mod mistakes;
mod unused;
