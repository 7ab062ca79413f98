//! `merge` on replies that the real Pixels services gave, served byte for byte. `REAL_REPLIES` names
//! another folder of them.

use std::convert::Infallible;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll};

use arrow::array::{ArrayRef, RecordBatch, StringArray};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{DataType, Field, Schema};
use arrow::util::display::array_value_to_string;
use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt, stream};
use http_body_util::{BodyExt, Full};
use pixels_cdc_source::bytes::Bytes;
use pixels_cdc_source::{ColumnForm, Operation, RawRecord, Simulator};
use pixels_metadata::{Catalog, Error, MetadataClient};
use serde_json::Value;
use tokio_util::task::AbortOnDropHandle;
use tonic::body::Body;
use tonic::codegen::{Service, http};
use tonic::transport::{Server, server::TcpIncoming};

use crate::support::{Workspace, definition};

const DEAD_LETTER: &str = "--on-bad-record dead-letter";

/// The flag that a refusal must advise, for the tables that are refused at first.
fn advice(folder: &str, table: &str) -> Option<&'static str> {
    Some(match (folder, table) {
        (_, "ts3") => "--column-form v=millis",
        (_, "tsmix") => "--column-form a=millis",
        ("pg_json", "datets") => "--column-form v=days",
        ("pg_json", "bin" | "varbin") => "--column-form v=base64",
        (_, "decspell" | "decspell18") => "--column-form v=float",
        (_, "f4" | "f8") | ("decs_engine_string", "decfloat" | "decdouble") => {
            "--column-form v=text"
        }
        (_, "tsinf" | "dateinf") | ("pg_engine", "deckey" | "decmax") | ("pg_json", "charuni") => {
            DEAD_LETTER
        }
        _ => return None,
    })
}

/// The rows that the sink left, where it had already lost or damaged some.
fn left_by_sink(folder: &str, table: &str) -> Option<&'static str> {
    Some(match (folder, table) {
        ("pg_engine", "bin" | "varbin") | (_, "bool") if folder != "my_engine" => "3,_",
        ("pg_json", "tiny" | "time3") => "3,_",
        ("pg_json", "small") => "4,_",
        ("pg_json", "time6") => "2,_",
        ("pg_engine", "identdef") => "1,a,1|30,c,3",
        (_, "trunc") => "1,1|2,2|3,3",
        ("pg_engine", "dec") => {
            "1,19.99|2,-0.01|3,0.00|4,123456.78|5,1234567.90|6,9876544000000.00|7,_"
        }
        ("pg_engine", "decbig") => {
            "1,1234567900000000000000000000.0000000000|2,0.0000000001|3,-1.0000000000|4,0.0000000000|5,_"
        }
        ("decs_engine_double", "decbig") => {
            "1,1234567890123456900000000000.0000000000|2,0.0000000001|3,-1.0000000000|4,0.0000000000|5,_"
        }
        ("pg_engine", "deckey") => "",
        ("pg_engine", "decmax") => "1,1.50|3,2.50|4,_",
        ("pg_engine", "decdouble") => "1,19.989999771118164|2,-10.0|3,300000.0|4,_",
        ("pg_json", "decfloat" | "decdouble") => "1,0.0|2,0.0|3,0.0|4,_",
        ("pg_json", "chars") => "1,a|2,a|3,_",
        ("pg_json", "charuni") => "2,-|3,_",
        ("pg_json", "tstz") => "1,1970-01-01T00:00:00Z|2,_",
        ("pg_json", "text") => "1,_|2,pad|3,null|4,_",
        (_, "text") => "1,_|2, pad |3,null|4,_",
        (_, "tsinf") => "1,2024-01-01T00:00:00Z|4,_",
        (_, "dateinf") => "1,2024-01-01|3,_",
        _ => return None,
    })
}

/// Answers both services' calls with the files of one table, and the poll only once.
#[derive(Clone)]
struct Recording {
    table: PathBuf,
    was_polled: Arc<AtomicBool>,
}

impl Service<http::Request<Body>> for Recording {
    type Response = http::Response<Body>;
    type Error = Infallible;
    type Future = BoxFuture<'static, Result<Self::Response, Infallible>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: http::Request<Body>) -> Self::Future {
        let Self { table, was_polled } = self.clone();
        async move {
            let call = request.uri().path().rsplit('/').next().unwrap().to_owned();
            let request = request.into_body().collect().await.unwrap().to_bytes();
            let read = |kind| std::fs::read(table.with_extension(kind)).unwrap();
            // The key of field 3, the buckets. No name holds this byte.
            let has_buckets = request[5..].contains(&0x1a);
            let message = match call.as_str() {
                "GetTable" => read("table.bin"),
                "GetTables" => read("tables.bin"),
                "GetColumns" => read("columns.bin"),
                "GetPrimaryIndex" => read("index.bin"),
                _ if has_buckets && !was_polled.swap(true, Ordering::SeqCst) => read("poll.bin"),
                _ => Vec::new(),
            };
            let framed = [&[0][..], &(message.len() as u32).to_be_bytes(), &message].concat();
            let ok = [("grpc-status".parse().unwrap(), "0".parse().unwrap())].into_iter().collect();
            let body = Full::new(Bytes::from(framed)).with_trailers(async { Some(Ok(ok)) });
            let response = http::Response::builder().header("content-type", "application/grpc");
            Ok(response.body(Body::new(body)).unwrap())
        }
        .boxed()
    }
}

fn serve(table: PathBuf) -> (u16, AbortOnDropHandle<Result<(), tonic::transport::Error>>) {
    let incoming = TcpIncoming::bind(([127, 0, 0, 1], 0).into()).unwrap();
    let port = incoming.local_addr().unwrap().port();
    let recording = Recording { table, was_polled: Arc::default() };
    let server = tokio::spawn(Server::builder().serve_with_incoming(recording, incoming));
    (port, AbortOnDropHandle::new(server))
}

fn folder() -> PathBuf {
    let sample = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/real-replies");
    std::env::var_os("REAL_REPLIES").map_or(sample, PathBuf::from)
}

fn description(table: &Path) -> Value {
    serde_json::from_slice(&std::fs::read(table.with_extension("json")).unwrap()).unwrap()
}

/// The database's rows, with the types of `schema`. Binary values stay hexadecimal text.
fn source_columns(description: &Value, schema: &Schema) -> Vec<ArrayRef> {
    let rows = description["source_rows"].as_array().unwrap();
    let column = |(at, field): (usize, &Arc<Field>)| {
        let texts = StringArray::from_iter(rows.iter().map(|row| row[at].as_str()));
        let to = Some(field.data_type()).filter(|it| !it.is_binary()).unwrap_or(&DataType::Utf8);
        cast_with_options(&texts, to, &CastOptions { safe: false, ..Default::default() }).unwrap()
    };
    schema.fields().iter().enumerate().map(column).collect()
}

async fn replay(table: PathBuf) {
    let name = |path: &Path| path.file_name().unwrap().to_str().unwrap().to_owned();
    let (folder, name) = (name(table.parent().unwrap()), name(&table));
    let (port, _server) = serve(table.clone());

    let work = Workspace::new();
    let merge = format!(
        "merge --rpc-host 127.0.0.1 --rpc-port {port} --metadata-host 127.0.0.1 \
         --metadata-port {port} --database {folder} --table {name} --target-path t \
         --trigger-mode available-now"
    );
    let advice = advice(&folder, &name).map(|it| it.replace("-form ", &format!("-form {name}.")));
    if let Some(flag) = &advice {
        work.fail(&merge, 1, &[flag]).await;
    }
    let log = work.succeed(&format!("{merge} {}", advice.unwrap_or_default())).await.log;
    let is_float = matches!((folder.as_str(), name.as_str()), ("pg_engine", "dec" | "decbig"));
    assert!(!is_float || log.matches("decimal.handling.mode=string").count() == 1, "{log}");

    let mut expected: Vec<String> = match left_by_sink(&folder, &name) {
        Some(rows) => rows.split('|').filter(|row| !row.is_empty()).map(str::to_owned).collect(),
        None => {
            let mut description = description(&table);
            if name == "toastdef" {
                // The sink dropped the update.
                description["source_rows"][0][1] = "1".into();
            }
            let columns = source_columns(&description, &work.table("t").await.unwrap().schema());
            let value = |column: &ArrayRef, row| match column.is_null(row) {
                true => "_".to_owned(),
                false => array_value_to_string(column, row).unwrap(),
            };
            let row = |row| columns.iter().map(|it| value(it, row)).collect::<Vec<_>>().join(",");
            (0..columns[0].len()).map(row).collect()
        }
    };
    expected.sort();
    assert_eq!(work.rows("t").await, expected, "{folder}/{name}");
}

#[tokio::test(flavor = "multi_thread")]
async fn each_gives_the_rows_of_its_source_or_advice_that_leads_to_them() {
    let entries =
        |folder| std::fs::read_dir(folder).into_iter().flatten().map(|it| it.unwrap().path());
    let polls = entries(folder()).flat_map(entries);
    let tables: Vec<_> = polls
        .filter_map(|file| Some(PathBuf::from(file.to_str()?.strip_suffix(".poll.bin")?)))
        .collect();
    assert!(tables.len() > 40, "{tables:?}");
    stream::iter(tables).for_each_concurrent(4, replay).await;
}

#[tokio::test]
async fn the_simulator_can_send_the_same_bytes() {
    for (table, form) in [
        ("my_engine/bool", None),
        ("pg_engine/small", None),
        ("pg_engine/tiny", None),
        ("pg_engine/dec", None),
        ("pg_engine/ts3", Some(ColumnForm::Millis)),
        ("pg_engine/tstz", Some(ColumnForm::Text)),
        ("pg_json/datets", Some(ColumnForm::Days)),
        ("decs_engine_double/dec20", Some(ColumnForm::Double)),
        ("decs_engine_string/dec", Some(ColumnForm::Text)),
    ] {
        let description = description(&folder().join(table));
        let declared = description["columns"][1]["pixels_type"].as_str().unwrap();
        let item = definition("item", &[("id", "int"), ("v", declared)]);
        let builder = Simulator::builder().real_sink_forms(true).table(item.clone());
        let builder = form.into_iter().fold(builder, |it, form| it.column_form("item", "v", form));
        let server = builder.start().await.unwrap();
        let rows =
            RecordBatch::try_new(item.schema(), source_columns(&description, &item.schema()))
                .unwrap();
        server
            .publish("shop", "item", &rows, &vec![Operation::Insert; rows.num_rows()])
            .await
            .unwrap();

        // As in the recording, the order of the reply is that of the buckets.
        let buckets: Vec<_> = (0..128).collect();
        let sent =
            pixels_cdc_source::pull(&server.polling_endpoint(), "shop", "item", &buckets, None)
                .await;
        let hex = |value: Option<Vec<u8>>| {
            value.unwrap().iter().map(|it| format!("{it:02x}")).collect::<String>()
        };
        let after = |record: &RawRecord| {
            Value::from_iter(record.parse().unwrap().after.unwrap().into_iter().map(hex))
        };
        let recorded =
            description["records_hex"].as_array().unwrap().iter().map(|it| it["after"].clone());
        assert_eq!(
            Value::from_iter(sent.unwrap().iter().map(after)),
            Value::from_iter(recorded),
            "{table}"
        );
    }
}

#[tokio::test]
async fn the_metadata_servers_spellings_lists_and_refusals_are_understood() {
    let (work, real) = (Workspace::new(), |name: &str| std::fs::read(folder().join(name)).unwrap());
    let answer = |kind: &str, name: &str| {
        work.write(&format!("it.{kind}.bin"), real(&format!("metadata/{name}.{kind}.bin")))
    };
    let (port, _server) = serve(work.path("it"));
    let client = MetadataClient::new(format!("http://127.0.0.1:{port}")).unwrap();
    let expected = description(&folder().join("metadata/expected"));

    answer("tables", "m");
    let mut names = client.table_names("m").await.unwrap();
    names.sort();
    assert_eq!(names, ["alltypes", "nokey", "plain", "withvec"]);
    answer("tables", "empty");
    assert!(client.table_names("m").await.unwrap().is_empty());
    answer("table", "missing-schema");
    assert!(matches!(client.table("m", "t").await, Err(Error::SchemaNotFound { .. })));
    answer("table", "missing-table");
    assert!(matches!(client.table("m", "t").await, Err(Error::TableNotFound { .. })));

    work.write("it.table.bin", real("pg_engine/dec.table.bin"));
    answer("columns", "mixed");
    answer("index", "nokey");
    assert!(matches!(client.table("m", "t").await, Err(Error::NoPrimaryKey { .. })));
    answer("index", "mixed");
    let mixed = client.table("m", "t").await.unwrap();
    assert_eq!(
        Value::from_iter(mixed.columns().iter().map(|it| it.name())),
        expected["mixed"]["columns"]
    );
    assert_eq!(Value::from(mixed.primary_key()), expected["mixed"]["key"]);

    // No index was recorded for this table, so another's is given its first column's id.
    let mut index = real("metadata/mixed.index.bin");
    let at = index.windows(7).position(|it| it == b"524,523").unwrap();
    index[at..at + 7].copy_from_slice(b"442    ");
    work.write("it.index.bin", index);
    answer("columns", "alltypes");
    let schema = client.table("m", "t").await.unwrap().schema();
    let spelled = expected["alltypes"].as_array().unwrap();
    assert_eq!(schema.fields().len(), spelled.len());
    for (column, data_type) in [
        ("c2", DataType::Int8),
        ("c10", DataType::Float32),
        ("c12", DataType::Decimal128(38, 0)),
        ("c15", DataType::Decimal128(15, 2)),
        ("c16", DataType::Decimal128(38, 38)),
        ("c26", DataType::Binary),
        ("c31", DataType::Utf8),
        ("c34", DataType::Int32),
    ] {
        assert_eq!(schema.field_with_name(column).unwrap().data_type(), &data_type);
    }
}
