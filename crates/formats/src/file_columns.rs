use arrow_schema::SchemaRef;

/// What the header or the footer of a file tells.
pub struct FileColumns {
    pub schema: SchemaRef,
    pub has_rows: bool,
    /// Its row groups, and how many of them the pushdown rules out. A CSV file counts as one.
    pub row_groups: usize,
    pub ruled_out: usize,
}

impl FileColumns {
    pub fn names(&self) -> Vec<&str> {
        self.schema.fields().iter().map(|column| column.name().as_str()).collect()
    }
}
