//! Running a script on one connection.

use std::io::{self, IsTerminal};
use std::sync::Arc;

use datafusion::common::ParamValues;
use datafusion::sql::parser::Statement;
use datafusion_overspill::{Connection, Engine, Output};
use overspill::Database;

use crate::args::Args;
use crate::csv_files::CsvFiles;
use crate::failure::{Failure, say};
use crate::json_files::JsonFiles;
use crate::output::Printer;
use crate::script::{Script, Step};

pub struct Shell {
    connection: Connection,
    printer: Printer,
    keeps_going: bool,
}

impl Shell {
    pub fn new(database: Database, args: &Args) -> Result<Self, Failure> {
        let (connection, printer) = (Engine::new(database)?.connect(), Printer::new(args.format, args.formulas()));
        let state = connection.context().state_ref();
        state.write().register_file_format(Arc::new(CsvFiles(args.formulas())), true)?;
        for extension in ["jsonl", "ndjson"] {
            state.write().register_file_format(Arc::new(JsonFiles { extension }), false)?;
        }
        // Otherwise a field that first comes after a thousand rows is silently left out.
        state.write().table_options_mut().json.schema_infer_max_rec = Some(usize::MAX);
        Ok(Self { connection, printer, keeps_going: args.keep_going })
    }

    pub async fn run(&mut self, mut script: Script) -> Result<(), Failure> {
        let (is_interactive, mut failures, mut is_output_closed) = (script.is_interactive(), 0_u64, false);
        while let Some(Step { place, statement }) = script.next().await? {
            let outcome = async { self.execute(statement?).await }.await;
            match outcome.map_err(|failure| failure.at(if is_interactive { "" } else { &place })) {
                Ok(()) => {}
                // Whoever read the output has gone, but the script's changes are still wanted.
                Err(Failure::ClosedPipe) => is_output_closed = true,
                Err(failure) if self.keeps_going || is_interactive => {
                    failure.report();
                    failures += 1;
                }
                Err(failure) => return Err(failure),
            }
        }
        match failures {
            _ if self.connection.is_in_transaction().await => {
                Err(Failure::Failed("the input ended without COMMIT, so the transaction is rolled back".to_owned()))
            }
            1.. if !is_interactive => Err(Failure::Failed(format!("{failures} statement(s) failed"))),
            _ if is_output_closed => Err(Failure::ClosedPipe),
            _ => Ok(()),
        }
    }

    async fn execute(&mut self, statement: Statement) -> Result<(), Failure> {
        match self.connection.execute_statement(statement, ParamValues::List(Vec::new())).await? {
            Output::Rows(batches) => self.printer.print(batches).await?,
            Output::Changed(rows) if io::stderr().is_terminal() => {
                say(&format!("{rows} row{}", if rows == 1 { "" } else { "s" }))
            }
            Output::Changed(_) | Output::Done => {}
        }
        Ok(())
    }
}
