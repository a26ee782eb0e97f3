//! Names and external IDs to numbers.

use overspill::{CollectionId, Document, DocumentId, ErrorKind, FieldId, Scan, SegmentReference, Uniqueness};

use crate::support::{Place, add_index, commit, create_people, in_memory_and_spilled, kind_of, person};

#[test]
fn an_external_id_keeps_one_number_through_deletes_rollbacks_and_reopening() {
    in_memory_and_spilled(|place, after_write| {
        commit(&place.open(), |transaction| create_people(transaction, 3));
        for round in 0..4 {
            let mut transaction = place.open().begin().unwrap();
            let people = transaction.collection("people").unwrap();
            for is_kept in [true, false, true] {
                let savepoint = transaction.savepoint().unwrap();
                people.delete(&mut transaction, "p1").unwrap();
                after_write(&mut transaction);
                assert_eq!(people.insert(&mut transaction, "p1", &person(1, round)).unwrap(), DocumentId::new(1));
                after_write(&mut transaction);
                if !is_kept {
                    transaction.rollback_to(savepoint).unwrap();
                }
            }
            let listed = people.scan(&transaction, Scan::all()).flat_map(|page| page.unwrap().into_documents());
            assert_eq!(listed.map(|stored| stored.external_id().to_owned()).collect::<Vec<_>>(), ["p0", "p1", "p2"]);
            if round % 2 == 0 {
                people.delete(&mut transaction, "p1").unwrap();
            }
            let segment = people.segment();
            assert_eq!(segment.document_id(&transaction, "p1").unwrap(), Some(DocumentId::new(1)));
            assert_eq!(segment.external_id(&transaction, DocumentId::new(1)).unwrap().unwrap(), "p1");
            assert_eq!(segment.document_id_count(&transaction).unwrap(), 3);
            transaction.commit().unwrap();
            place.open().check().unwrap();
        }
    });
}

#[test]
fn a_collision_on_the_last_of_three_indexes_leaves_no_trace() {
    in_memory_and_spilled(|place, after_write| {
        let database = place.open();
        let mut transaction = database.begin().unwrap();
        let people = create_people(&mut transaction, 0).unwrap();
        let badge = add_index(&mut transaction, people, "badge", Uniqueness::Unique).unwrap();
        people.insert(&mut transaction, "holder", &person(1, 1).with("badge", 7)).unwrap();
        people.insert(&mut transaction, "old", &person(2, 1).with("badge", 8)).unwrap();
        after_write(&mut transaction);
        for id in ["new", "old"] {
            let refused = people.put(&mut transaction, id, &person(3, 3).with("badge", 7)).unwrap_err();
            assert_eq!(refused.unique_violation().unwrap().index(), badge);
            after_write(&mut transaction);
        }
        transaction.commit().unwrap();

        let (transaction, report) = (database.begin().unwrap(), database.check().unwrap());
        assert_eq!((report.records(), report.index_entries()), (2, 6));
        assert_eq!(people.get(&transaction, "old").unwrap().unwrap().document(), &person(2, 1).with("badge", 8));
        assert_eq!(people.segment().document_id(&transaction, "new").unwrap(), None);
        assert_eq!(people.segment().document_id_count(&transaction).unwrap(), 2);
    });
}

#[test]
fn committed_ids_rise_from_zero_and_are_never_reused() {
    let place = Place::new();
    for number in 0..3 {
        let database = place.open();
        let (passing, kept) = commit(&database, |transaction| {
            let kept = transaction.get_or_create_collection("kept")?;
            assert_eq!(transaction.get_or_create_collection("kept")?, kept);
            let segment = kept.segment();
            assert_eq!(segment.next_document_id(transaction)?, u64::from(number));
            assert_eq!(kept.insert(transaction, &format!("{number}"), &Document::new())?.get(), u32::from(number));
            assert_eq!(segment.get_or_create_document_id(transaction, "0")?, DocumentId::new(0));

            let passing = transaction.create_collection("passing")?;
            assert_eq!(passing.segment().collection_id(transaction)?, CollectionId::new(number + 1));
            assert_eq!(transaction.collection_by_id(CollectionId::new(number + 1))?, passing);
            assert_eq!(passing.segment().field_paths(transaction)?, [""; 0]);
            assert_eq!(passing.insert(transaction, "first", &person(0, 0))?, DocumentId::new(0));
            Ok((passing, kept))
        });
        commit(&database, |transaction| kept.clear(transaction).and_then(|()| transaction.drop_collection(passing)));
        let unknown = database.begin().unwrap().collection_by_id(CollectionId::new(number + 1));
        assert_eq!(kind_of(unknown), ErrorKind::NotFound);
        assert_eq!(database.check().unwrap().records(), 0);
    }
}

#[test]
fn a_mapping_rolls_back_and_leaves_a_gap() {
    let place = Place::new();
    let mut transaction = place.open().begin().unwrap();
    let segment = transaction.create_collection("c").unwrap().segment();
    let savepoint = transaction.savepoint().unwrap();
    let id = segment.get_or_create_document_id(&mut transaction, "a").unwrap();
    transaction.rollback_to(savepoint).unwrap();
    assert_eq!(segment.document_id(&transaction, "a").unwrap(), None);
    assert_eq!(segment.external_id(&transaction, id).unwrap(), None);
    assert_eq!(segment.get_or_create_document_id(&mut transaction, "b").unwrap(), DocumentId::new(1));
}

#[test]
fn a_commit_keeps_the_fields_that_an_aborted_transaction_introduced() {
    let place = Place::new();
    let document = Document::new().with("a.b", 1).with("a", Document::new().with("b", 2));
    let database = place.open();
    let collection = commit(&database, |transaction| transaction.create_collection("c"));
    let mut aborted = database.begin().unwrap();
    collection.insert(&mut aborted, "lost", &document).unwrap();
    commit(&database, |transaction| collection.insert(transaction, "kept", &document));
    let alone = commit(&database, |transaction| collection.segment().get_or_create_field_id(transaction, "alone"));
    drop((aborted, database));

    let transaction = place.open().begin().unwrap();
    let collection = transaction.collection("c").unwrap();
    assert_eq!(collection.get(&transaction, "kept").unwrap().unwrap().document(), &document);
    let segment = collection.segment();
    assert_eq!(segment.field_paths(&transaction).unwrap(), [r"a\.b", "a", "a.b", "alone"]);
    assert_eq!((alone, segment.field_id(&transaction, "alone").unwrap()), (FieldId::new(3), Some(alone)));
    assert_eq!(segment.field_path(&transaction, FieldId::new(2)).unwrap().unwrap(), "a.b");
    assert_eq!(segment.field_id(&transaction, "unknown").unwrap(), None);
}

#[test]
fn a_segment_reference_starts_empty_and_can_be_set() {
    let (place, reference) = (Place::new(), SegmentReference::new(7, b"\0key"));
    commit(&place.open(), |transaction| {
        let segment = transaction.create_collection("c")?.segment();
        assert_eq!(segment.reference(transaction)?, SegmentReference::new(0, ""));
        segment.set_reference(transaction, &reference)
    });
    let transaction = place.open().begin().unwrap();
    assert_eq!(transaction.collection("c").unwrap().segment().reference(&transaction).unwrap(), reference);
}

#[test]
fn more_mappings_than_fit_in_memory_spill_and_commit() {
    let place = Place::with_memory(4 << 20);
    let external_id = |number: u32| format!("{number:0200}");
    commit(&place.open(), |transaction| {
        let segment = transaction.create_collection("c")?.segment();
        for number in (0..20_000).chain([0, 9999]) {
            assert_eq!(segment.get_or_create_document_id(transaction, &external_id(number))?.get(), number);
        }
        Ok(())
    });
    let transaction = place.open().begin().unwrap();
    let segment = transaction.collection("c").unwrap().segment();
    assert_eq!(segment.external_id(&transaction, DocumentId::new(12_345)).unwrap(), Some(external_id(12_345)));
    drop(transaction);
    assert!(place.budget.usage().spills() > 0);
    place.assert_budget_was_kept_and_returned();
}
