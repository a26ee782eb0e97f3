use overspill::{Collection, Document, FieldPath, Index, Scan, StoredDocument, Transaction, Value, append_key};

use crate::collection::{CollectionArgs, ShowArgs, field_names};
use crate::failure::{Failure, Result};
use crate::names::FieldNames;
use crate::output::{counted, print_line, quoted, say};
use crate::schema::Schema;
use crate::types::{Notation, Type, number};

/// Each field can double the keys to probe, so an index's further fields are checked in the documents.
const MOST_PROBED_FIELDS: usize = 8;

/// Print the documents whose fields have the given values
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    collection: CollectionArgs,
    /// All must hold; FIELD=null matches a null or missing field
    #[arg(value_name = "FIELD=VALUE", required = true, value_parser = has_equals_sign)]
    conditions: Vec<String>,
    /// Print only how many there are
    #[arg(long)]
    count: bool,
    /// Stop after this many documents
    #[arg(long, value_name = "COUNT")]
    limit: Option<u64>,
    #[command(flatten)]
    show: ShowArgs,
}

fn has_equals_sign(text: &str) -> Result<String, &'static str> {
    if text.contains('=') { Ok(text.to_owned()) } else { Err("expected FIELD=VALUE") }
}

pub fn run(args: Args) -> Result<()> {
    let (transaction, collection) = args.collection.read()?;
    let fields = field_names(&transaction, collection)?;
    let schema = Schema::read(&transaction, collection)?.unwrap_or_else(|| Schema::new(0));
    let conditions =
        args.conditions.iter().map(|text| Condition::parse(text, &fields, &schema)).collect::<Result<_>>()?;
    let query = Query::plan(&transaction, collection, conditions)?;
    if query.probes.is_none() {
        let (field, documents) =
            (quoted(query.conditions[0].field.as_str()), counted(collection.count(&transaction)?, "document"));
        say(format_args!("note: scanning {documents}, since no index starts with {field}; `overspill index` adds one"));
    }

    let limit = args.limit.unwrap_or(u64::MAX);
    if args.count {
        return print_line(query.count(limit)?);
    }
    let mut printer = args.show.printer(&transaction, collection)?;
    if query.for_each(limit, |found| printer.print(found))? == 0 && limit > 0 {
        return Err(Failure::new("no document matches"));
    }
    printer.finish()
}

struct Condition {
    field: FieldPath,
    /// What the text can mean, each with its canonical key.
    values: Vec<(Value, Vec<u8>)>,
}

impl Condition {
    fn parse(text: &str, fields: &FieldNames, schema: &Schema) -> Result<Self> {
        // Names and values may both hold an equals sign.
        let splits = || text.match_indices('=').map(|(at, _)| (&text[..at], &text[at + 1..]));
        let (name, text) =
            splits().find(|(name, _)| fields.find(name).is_some()).or(splits().next()).unwrap_or((text, ""));
        let field = fields.resolve(name)?;

        // Any column can hold text, since a cell that does not fit is kept so. `00501` is never a number, as in a load.
        let typed = match schema.types.get(field.as_str()) {
            _ if matches!(text, "" | "null") => Some(Value::Null),
            Some(Type::Bool) => Type::Bool.convert(text, Notation::Plain),
            _ => number(text.trim()).or_else(|| Type::Bool.read(text, Notation::Plain)),
        };
        let with_key = |value| {
            let mut key = Vec::new();
            append_key([&value], &mut key)?;
            Ok((value, key))
        };
        Ok(Self { field, values: typed.into_iter().chain([text.into()]).map(with_key).collect::<Result<_>>()? })
    }

    fn holds(&self, document: &Document, key: &mut Vec<u8>) -> bool {
        key.clear();
        document.append_key(std::slice::from_ref(&self.field), key).is_ok()
            && self.values.iter().any(|(_, other)| other == key)
    }
}

struct Query<'a> {
    transaction: &'a Transaction,
    collection: Collection,
    conditions: Vec<Condition>,
    probes: Option<Probes>,
}

struct Probes {
    index: Index,
    tuples: Vec<Vec<Value>>,
    /// Every document that they find meets every condition.
    exact: bool,
}

impl<'a> Query<'a> {
    /// Takes the index whose leading fields cover the most conditions, and the shortest of those.
    fn plan(transaction: &'a Transaction, collection: Collection, conditions: Vec<Condition>) -> Result<Self> {
        let indexes = collection.indexes(transaction)?;
        let options = indexes.iter().map(|index| {
            let condition_on = |field: &FieldPath| conditions.iter().find(|condition| condition.field == *field);
            (index, index.fields().iter().take(MOST_PROBED_FIELDS).map_while(condition_on).collect::<Vec<_>>())
        });
        let best = options.max_by_key(|(index, covered)| (covered.len(), usize::MAX - index.fields().len()));
        let probes = best.filter(|(_, covered)| !covered.is_empty()).map(|(index, covered)| {
            let tuples = covered.iter().fold(vec![Vec::new()], |tuples, condition| {
                let longer = |tuple: Vec<Value>| {
                    condition.values.iter().map(move |(value, _)| [&tuple[..], std::slice::from_ref(value)].concat())
                };
                tuples.into_iter().flat_map(longer).collect()
            });
            let exact = conditions.iter().all(|condition| covered.iter().any(|other| std::ptr::eq(*other, condition)));
            Probes { index: index.index(), tuples, exact }
        });
        Ok(Self { transaction, collection, conditions, probes })
    }

    fn count(&self, limit: u64) -> Result<u64> {
        let Some(Probes { index, tuples, exact: true }) = &self.probes else { return self.for_each(limit, |_| Ok(())) };
        let counts = tuples.iter().map(|tuple| self.collection.count_matches(self.transaction, *index, tuple));
        Ok(counts.sum::<overspill::Result<u64>>()?.min(limit))
    }

    /// Visits up to `limit` matches, and returns how many.
    fn for_each(&self, limit: u64, mut visit: impl FnMut(&StoredDocument) -> Result<()>) -> Result<u64> {
        let Self { transaction, collection, .. } = *self;
        let pages: Box<dyn Iterator<Item = _>> = match &self.probes {
            Some(Probes { index, tuples, .. }) => {
                Box::new(tuples.iter().flat_map(|tuple| collection.find(transaction, *index, tuple, Scan::all())))
            }
            None => Box::new(collection.scan(transaction, Scan::all())),
        };
        let (mut count, mut key) = (0, Vec::new());
        for page in pages {
            for found in page?.iter() {
                if count < limit && self.conditions.iter().all(|condition| condition.holds(found.document(), &mut key))
                {
                    visit(found)?;
                    count += 1;
                }
            }
            if count == limit {
                break;
            }
        }
        Ok(count)
    }
}
