//! Running a script on one connection.

use std::io::{self, Write};
use std::pin::pin;
use std::time::Instant;

use datafusion::arrow::array::AsArray;
use datafusion_overspill::command::{check_syntax, pieces, reads_input};
use datafusion_overspill::{Connection, Engine, FileSettings, Output, as_text};
use futures::future::{Either, select};
use overspill::Database;
use overspill::command::output::sheet::Formulas;
use overspill::command::output::{counted, say};

use crate::args::Args;
use crate::commands::{Command, HELP};
use crate::dump::{dump, write_statements};
use crate::failure::{Failure, OrFailure, Result, counted_from, report};
use crate::feed;
use crate::output::Printer;
use crate::progress::Spinner;
use crate::script::{Action, Place, Script, Step};

const TABLES: &str = "SELECT table_name AS name, CASE table_type WHEN 'VIEW' THEN 'view' ELSE 'table' END AS type
    FROM information_schema.tables WHERE table_schema <> 'information_schema' ORDER BY 1";

pub struct Shell {
    connection: Connection,
    printer: Printer,
    spinner: Spinner,
    keeps_going: bool,
    is_timed: bool,
    /// A statement may have changed the names that Tab offers.
    has_stale_names: bool,
    /// A command began the open transaction, so cancelling it must end that.
    is_in_own_transaction: bool,
    has_quit: bool,
}

/// Drops `work` at Ctrl-C, which undoes the statement that is running.
pub async fn until_ctrl_c<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    match select(pin!(tokio::signal::ctrl_c()), pin!(work)).await {
        Either::Left((Ok(()), _)) => Err(Failure::Interrupted),
        Either::Left((Err(_), running)) => running.await,
        Either::Right((outcome, _)) => outcome,
    }
}

impl Shell {
    pub fn new(database: Database, args: &Args) -> Result<Self> {
        let (mut connection, spinner) = (Engine::new(database).or_failure()?.connect(), Spinner::new());
        let (settings, listener) = (FileSettings::default(), spinner.clone());
        let settings = settings.guard_formulas(args.output.formulas() == Formulas::Guarded);
        connection.set_file_settings(settings.on_note(move |note| listener.say(&format!("note: {note}"))));
        if let Some(rows) = &spinner.rows {
            connection.context().state_ref().write().config_mut().set_extension(rows.clone());
        }
        let (printer, keeps_going) = (Printer { flags: args.output }, args.keep_going);
        Ok(Self {
            connection,
            printer,
            spinner,
            keeps_going,
            is_timed: false,
            has_stale_names: true,
            is_in_own_transaction: false,
            has_quit: false,
        })
    }

    pub async fn run(&mut self, mut script: Script) -> Result<()> {
        // A mistake in the syntax of any flag's statements keeps all from running.
        script.ready().try_for_each(|step| self.check(step).map_err(|failure| placed(failure, step)))?;
        let (is_interactive, mut failures, mut is_output_closed) = (script.is_interactive(), 0_u64, false);
        while let Some(step) = self.next_step(&mut script).await? {
            let outcome = match is_interactive {
                true => until_ctrl_c(self.take(&step, &mut script)).await,
                false => self.take(&step, &mut script).await.map_err(|failure| placed(failure, &step)),
            };
            match outcome {
                Ok(()) => {}
                // Whoever read the output has gone, but the script's changes are still wanted.
                Err(Failure::ClosedPipe) => is_output_closed = true,
                Err(Failure::Interrupted) if is_interactive => {
                    say("cancelled");
                    if std::mem::take(&mut self.is_in_own_transaction) {
                        self.query("ROLLBACK").await.ok();
                    }
                    script.drop_ready();
                }
                Err(failure) if self.keeps_going || is_interactive => {
                    report(&failure);
                    failures += 1;
                }
                Err(failure) => return Err(failure),
            }
        }
        match failures {
            _ if self.connection.is_in_transaction().await => {
                Err(Failure::new("the input ended without COMMIT, so the transaction is rolled back"))
            }
            1.. if !is_interactive => Err(Failure::new(format_args!("{failures} statement(s) failed"))),
            _ if is_output_closed => Err(Failure::ClosedPipe),
            _ => Ok(()),
        }
    }

    fn check(&self, step: &Step) -> Result<()> {
        match &step.action {
            Action::Statement(sql) => check_syntax(&self.connection, sql).or_failure(),
            Action::Command(line) => Command::parse(line).map(drop),
        }
    }

    async fn next_step(&mut self, script: &mut Script) -> Result<Option<Step>> {
        if self.has_quit {
            return Ok(None);
        }
        if !script.is_interactive() {
            return script.next("").await;
        }
        if script.ready().next().is_none() && std::mem::take(&mut self.has_stale_names) {
            script.offer_names(self.names().await.unwrap_or_default());
        }
        script.next(if self.connection.is_in_transaction().await { "sql*> " } else { "sql> " }).await
    }

    async fn names(&mut self) -> Result<Vec<String>> {
        let tables = self.connection.schema_script().await.or_failure()?.tables;
        let mut names =
            Vec::from_iter(tables.into_iter().flat_map(|(table, columns)| columns.into_iter().chain([table])));
        // Also views, collections and external tables.
        names.extend(self.texts(TABLES, "name").await?);
        Ok(names)
    }

    /// One column of a query that has few rows.
    async fn texts(&mut self, sql: &str, column: &str) -> Result<Vec<String>> {
        let (output, mut texts) = (self.connection.execute(sql).await.or_failure()?, Vec::new());
        for values in output.collect().await.or_failure()?.iter().filter_map(|batch| batch.column_by_name(column)) {
            texts.extend(as_text(values).or_failure()?.as_string_view().iter().flatten().map(str::to_owned));
        }
        Ok(texts)
    }

    async fn take(&mut self, step: &Step, script: &mut Script) -> Result<()> {
        let (started, spinner) = (self.is_timed.then(Instant::now), self.spinner.clone());
        let sql = match &step.action {
            Action::Statement(sql) => sql,
            Action::Command(line) => return Box::pin(spinner.during(self.obey(Command::parse(line)?))).await,
        };
        self.has_stale_names = self.has_stale_names || !keeps_names(sql);
        let reads_input = reads_input(sql);
        let outcome = spinner.during(async {
            // The user is typing the rows.
            if script.is_interactive() && reads_input {
                spinner.stop();
                say("Type the rows, and then a line with \\. alone.");
            }
            let output = match reads_input {
                true => Box::pin(feed::copy_from(&mut self.connection, sql, script)).await?,
                false => self.connection.execute(sql).await.or_failure()?,
            };
            // What a dump's `setval` gives is of no interest.
            if script.is_in_dump() { output.collect().await.map(drop).or_failure() } else { self.show(output).await }
        });
        outcome.await?;
        if let Some(started) = started {
            say(format_args!("{:.3} s", started.elapsed().as_secs_f64()));
        }
        Ok(())
    }

    async fn show(&mut self, output: Output) -> Result<()> {
        match output {
            Output::Rows(batches) => _ = Box::pin(self.printer.print(batches, &self.spinner)).await?,
            Output::Changed(rows) if self.spinner.is_watched() => self.spinner.say(&counted(rows, "row")),
            Output::Changed(_) | Output::Done => {}
        }
        Ok(())
    }

    async fn query(&mut self, sql: &str) -> Result<()> {
        let output = self.connection.execute(sql).await.or_failure()?;
        self.show(output).await
    }

    async fn obey(&mut self, command: Command) -> Result<()> {
        match command {
            Command::Help => writeln!(io::stdout(), "{HELP}").map_err(Failure::output)?,
            Command::Tables => self.query(TABLES).await?,
            Command::Indexes => self.query("SHOW INDEXES").await?,
            Command::Schema(None) => {
                let script = self.connection.schema_script().await.or_failure()?;
                write_statements(&mut io::stdout(), &[script.before_rows, script.after_rows].concat())?;
            }
            Command::Schema(Some(table)) => {
                let texts = self.texts(&format!("SHOW CREATE TABLE {table}"), "definition").await?;
                write_statements(
                    &mut io::stdout(),
                    &Vec::from_iter(texts.iter().map(|text| text.trim_end_matches(';').to_owned())),
                )?;
            }
            Command::Dump if self.connection.is_in_transaction().await => dump(&mut self.connection).await?,
            // In one transaction, so that the dump is of one moment.
            Command::Dump => {
                self.is_in_own_transaction = true;
                self.query("BEGIN READ ONLY").await?;
                let dumped = dump(&mut self.connection).await;
                self.query("ROLLBACK").await?;
                self.is_in_own_transaction = false;
                dumped?;
            }
            Command::Mode(format) => self.printer.flags.format = Some(format),
            Command::Timer(is_on) => self.is_timed = is_on.unwrap_or(!self.is_timed),
            Command::Quit => self.has_quit = true,
            Command::Nothing => {}
        }
        Ok(())
    }
}

fn keeps_names(sql: &str) -> bool {
    let is_plain =
        |word: &str| ["select", "insert", "update", "delete"].iter().any(|known| word.eq_ignore_ascii_case(known));
    pieces(sql).next().is_some_and(|(_, first)| is_plain(first))
}

fn placed(failure: Failure, step: &Step) -> Failure {
    let failure = counted_from(failure, step.line);
    match step.place {
        Place::ByLine => failure.at(format_args!("line {}", step.line)),
        Place::ByNumber(number) => failure.at(format_args!("statement {number}")),
        Place::Unnamed => failure,
    }
}
