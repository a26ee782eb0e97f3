//! The commands of the `publish` feature.
//!
//! Each turns its flags into a `ResultStore` and a name, and makes a call or two. `publish air.db flights --name NAME`
//! registers the name's execution and seals the collection; `results get NAME 17` finds that file and reads one document.

mod cat;
mod delete;
mod expire;
mod list;
mod read;
mod register;
mod restore;
mod s3;
mod seal;
mod store;

#[cfg(feature = "cluster")]
pub use self::s3::S3Args;
use crate::failure::Result;

#[derive(clap::Subcommand)]
pub enum Command {
    Publish(Box<seal::Args>),
    /// Read, list and remove published results
    #[command(subcommand)]
    Results(Box<Results>),
}

#[derive(clap::Subcommand)]
pub enum Results {
    List(list::ListArgs),
    Get(read::GetArgs),
    Scan(read::ScanArgs),
    Cat(cat::Args),
    Restore(restore::Args),
    Locate(list::LocateArgs),
    Delete(delete::Args),
    Expire(expire::Args),
}

impl Command {
    pub fn run(self) -> Result<()> {
        match self {
            Self::Publish(args) => seal::run(&args),
            Self::Results(command) => match *command {
                Results::List(args) => list::list(&args),
                Results::Get(args) => read::get(&args),
                Results::Scan(args) => read::scan(&args),
                Results::Cat(args) => cat::run(&args),
                Results::Restore(args) => restore::run(&args),
                Results::Locate(args) => list::locate(&args),
                Results::Delete(args) => delete::run(&args),
                Results::Expire(args) => expire::run(&args),
            },
        }
    }
}
