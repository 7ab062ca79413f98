//! Any bytes, as a change or a copied row from Postgres, give valid rows or an error.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let &[choice, ref bytes @ ..] = input else { return };
    for rows in postgres_source::internals::decode(choice, bytes).unwrap().into_iter().flatten() {
        rows.columns().iter().for_each(|it| it.to_data().validate_full().unwrap());
    }
});
