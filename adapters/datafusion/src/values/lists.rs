//! The text of a list, as PostgreSQL prints an array: `{1,NULL,"a b"}`.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, StringViewArray};
use datafusion::arrow::datatypes::{DataType, Field};
use datafusion::error::Result;

use super::types::Class;
use super::value::arrow_cast;

fn element_type(list: &DataType) -> Option<&DataType> {
    match list {
        DataType::List(item) | DataType::LargeList(item) | DataType::FixedSizeList(item, _) => Some(item.data_type()),
        _ => None,
    }
}

/// The type itself, unless it is a list.
pub(crate) fn innermost(data_type: &DataType) -> &DataType {
    element_type(data_type).map_or(data_type, innermost)
}

/// Whether it is a list of SQL's values, or of such lists.
pub(crate) fn is_array(data_type: &DataType) -> bool {
    element_type(data_type).is_some_and(|element| Class::of(innermost(element)) != Class::Other)
}

/// `as_text` gives the texts of the elements, as `Utf8View`.
pub(super) fn array_texts(lists: &ArrayRef, as_text: impl Fn(&ArrayRef) -> Result<ArrayRef>) -> Result<ArrayRef> {
    let element = element_type(lists.data_type()).unwrap_or(&DataType::Null);
    let lists = arrow_cast(lists, &DataType::LargeList(Arc::new(Field::new_list_field(element.clone(), true))))?;
    let spelled = |text: Option<&str>| match text {
        None => "NULL".to_owned(),
        Some(truth) if *element == DataType::Boolean => truth[..1].to_owned(),
        Some(text) if needs_quotes(text) && !is_array(element) => {
            format!("\"{}\"", text.replace('\\', r"\\").replace('"', "\\\""))
        }
        Some(text) => text.to_owned(),
    };
    let text_of = |elements: ArrayRef| {
        Ok(format!("{{{}}}", Vec::from_iter(as_text(&elements)?.as_string_view().iter().map(spelled)).join(",")))
    };
    let texts = lists.as_list::<i64>().iter().map(|list| list.map(text_of).transpose());
    Ok(Arc::new(texts.collect::<Result<StringViewArray>>()?))
}

fn needs_quotes(text: &str) -> bool {
    text.is_empty()
        || text.eq_ignore_ascii_case("null")
        || text.contains(['{', '}', ',', '"', '\\', ' ', '\t', '\n', '\r', '\x0b', '\x0c'])
}
