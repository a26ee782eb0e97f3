use std::collections::BTreeSet;

use overspill::{Collection, OpenMode, Transaction};

use crate::collection::CollectionArgs;
use crate::failure::{Failure, Result};
use crate::output::{counted, say};
use crate::query::{Query, has_operator};

/// Delete documents by ID, all of them or none if one is missing, or by condition
#[derive(clap::Args)]
#[command(override_usage = "overspill delete [OPTIONS] <DB> <COLLECTION> <ID>...\n       \
                            overspill delete [OPTIONS] <DB> <COLLECTION> --where <CONDITION>")]
pub struct Args {
    #[command(flatten)]
    collection: CollectionArgs,
    /// The text of the ID fields, joined with /, or a row's number
    #[arg(value_name = "ID", required_unless_present = "conditions", allow_negative_numbers = true)]
    ids: Vec<String>,
    /// Delete what `find` finds with this condition; if it is repeated, all must hold
    #[arg(long = "where", value_name = "CONDITION", conflicts_with = "ids", value_parser = has_operator)]
    conditions: Vec<String>,
}

pub fn run(args: Args) -> Result<()> {
    let deleted = args.collection.database.write(OpenMode::Existing, |writing| {
        let collection = args.collection.find(&writing.transaction)?;
        let delete = if args.conditions.is_empty() { by_id } else { by_condition };
        delete(&args, &mut writing.transaction, collection)
    })?;
    say(format_args!("Deleted {}", counted(deleted, "document")));
    Ok(())
}

fn by_id(args: &Args, transaction: &mut Transaction, collection: Collection) -> Result<u64> {
    let ids: BTreeSet<_> = args.ids.iter().collect();
    let mut missing = Vec::new();
    for id in &ids {
        if !collection.delete(transaction, id)? {
            missing.push(*id);
        }
    }
    match missing.is_empty() {
        true => Ok(ids.len() as u64),
        false => Err(args.collection.no_such_ids(&missing).at("nothing was deleted")),
    }
}

fn by_condition(args: &Args, transaction: &mut Transaction, collection: Collection) -> Result<u64> {
    let query = Query::new(transaction, collection, &args.conditions, |doubt| {
        // A warning would come too late.
        if doubt.may_match_more {
            return Err(Failure::new(doubt.message).at("nothing was deleted"));
        }
        say(format_args!("warning: {}", doubt.message));
        Ok(())
    })?;
    query.for_each(u64::MAX, |found| Ok(collection.delete(transaction, found.external_id()).map(drop)?))
}
