//! What a script may say about a file, in place of leaving it to be detected.

#[derive(Clone, Default, PartialEq)]
pub struct ReadOptions {
    pub separator: Option<char>,
    pub encoding: Option<String>,
    pub sheet: Option<String>,
    /// With false there is no header, and rows are lists.
    pub header: Option<bool>,
    /// How many lines are above the header. Without it the header is searched for.
    pub skip: Option<u64>,
    /// The only columns to read, unless it is empty.
    pub select: Vec<String>,
}
