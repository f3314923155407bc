//! The columns and the primary key of an input, for a table that is to hold its rows.

use mapjob_model::Result;
use mapjob_model::spec::DatabaseInput;

use super::source::{Source, begin, explain};
use crate::create::TableDesign;
use crate::database::Database;
use crate::engines::adapter;
use crate::failure::Outcome;

pub async fn design_of(database: &Database, input: &DatabaseInput) -> Result<TableDesign> {
    let mut session = begin(database, input, None).await?;
    let describe = async {
        let mut source = Source::find(&mut session, input).await?;
        adapter(source.engine).name_types(&mut session, &source.table, &mut source.columns).await?;
        let key = match source.table.resolved {
            Some(_) => adapter(source.engine).primary_key(&mut session, &source.table).await?,
            None => Vec::new(),
        };
        Outcome::Ok(TableDesign::of_source(source.engine, source.columns, key))
    };
    describe.await.map_err(|failure| explain(input, failure))
}
