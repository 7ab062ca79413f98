//! Built-in and users' definitions.

use pixels_benchdefs::Benchmark;
use pixels_metadata::{Catalog, FRESHNESS_COLUMN};

use crate::support::{assert_fails, built_in_tables};

const SHOP: &str = "tables = item\ntable.item.file=items.csv\ntable.item.delimiter=\\\\|\n\
                    table.item.primary-keys=ID\ntable.item.schema=id:long, price:decimal(10,2), name:varchar(9)\n";

#[test]
fn the_twenty_tables_are_built_in() {
    let shapes: Vec<_> = built_in_tables()
        .map(|table| {
            let definition = table.definition();
            assert_eq!(definition.columns().last().unwrap().name(), FRESHNESS_COLUMN);
            format!(
                "{} {} {}",
                table.file_name(),
                definition.columns().len(),
                definition.primary_key().join(",")
            )
        })
        .collect();
    let expected = "customer.csv 16 custID; company.csv 15 companyID; savingAccount.csv 6 accountID; \
        checkingAccount.csv 6 accountID; transfer.csv 7 id; checking.csv 7 id; loanApps.csv 7 id; \
        loanTrans.csv 10 id; WAREHOUSE.tbl 10 w_id; DISTRICT.tbl 12 d_w_id,d_id; \
        CUSTOMER.tbl 23 c_w_id,c_d_id,c_id; HISTORY.tbl 9 h_c_id,h_c_d_id,h_c_w_id,h_d_id,h_w_id,h_date; \
        NEWORDER.tbl 4 no_w_id,no_d_id,no_o_id; ORDER.tbl 9 o_w_id,o_d_id,o_id; \
        ORDERLINE.tbl 11 ol_w_id,ol_d_id,ol_o_id,ol_number; ITEM.tbl 6 i_id; STOCK.tbl 19 s_w_id,s_i_id; \
        NATION.tbl 5 n_nationkey; SUPPLIER.tbl 8 su_suppkey; REGION.tbl 4 r_regionkey";
    assert_eq!(shapes.join("; "), expected);
}

#[tokio::test]
async fn a_benchmark_is_a_catalog_for_any_database() {
    let benchmark = Benchmark::load("HyBench").unwrap();
    let table = benchmark.table("mine", "savingAccount").await.unwrap();
    assert_eq!((table.database(), table.name()), ("mine", "savingAccount"));
    assert_eq!(benchmark.table_names("mine").await.unwrap().len(), 8);
    assert!(benchmark.table("mine", "stock").await.is_err());
    assert_fails(benchmark.find_table("stock"), &["`stock`", "savingaccount"]);
    assert_fails(Benchmark::load("tpch"), &["`tpch`", "chbenchmark"]);
}

#[test]
fn a_users_file_is_read_as_an_editor_saves_it() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("shop.properties");
    std::fs::write(&path, format!("\u{feff}{}", SHOP.replace('\n', " \r\n"))).unwrap();
    let benchmark = Benchmark::load(path.to_str().unwrap()).unwrap();
    let table = benchmark.find_table("item").unwrap();
    assert_eq!(
        (benchmark.name(), table.file_name(), table.delimiter()),
        ("shop", "items.csv", b'|')
    );
    assert_eq!(table.definition().columns()[1].pixels_type().to_string(), "decimal(10,2)");
    assert_eq!(table.definition().primary_key(), ["id"]);
}

#[test]
fn a_mistake_in_a_users_file_names_its_key() {
    for (right, wrong, words) in [
        ("tables =", "tabels =", ["`tables`", "shop"]),
        ("=ID", "=code", ["primary-keys", "code"]),
        ("id:long", "id:lung", ["table.item.schema", "lung"]),
        ("id:long", "id", ["table.item.schema", "id"]),
    ] {
        assert_fails(Benchmark::from_properties("shop", &SHOP.replace(right, wrong)), &words);
    }
}
