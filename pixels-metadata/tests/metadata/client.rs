use pixels_metadata::{Catalog, Error, MetadataClient, MetadataSimulator};
use tokio::net::{TcpListener, TcpSocket};

use crate::table;

async fn start() -> (MetadataSimulator, MetadataClient) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let client = MetadataClient::new(format!("http://{}", listener.local_addr().unwrap())).unwrap();
    let server = MetadataSimulator::default();
    server.set_table(table("item"));
    server.set_table(table("order"));
    tokio::spawn(server.clone().serve(listener, std::future::pending()));
    (server, client)
}

#[tokio::test]
async fn definitions_and_names_arrive_over_grpc() {
    let (_, client) = start().await;
    assert_eq!(client.table("shop", "order").await.unwrap(), table("order"));
    assert_eq!(client.table_names("shop").await.unwrap(), ["item", "order"]);
}

#[tokio::test]
async fn what_is_missing_is_named() {
    let (server, client) = start().await;
    server.drop_primary_index("shop", "order");

    let error = client.table("Shop", "item").await.unwrap_err();
    assert!(matches!(error, Error::SchemaNotFound { .. }), "{error}");
    let error = client.table_names("Shop").await.unwrap_err();
    assert!(matches!(error, Error::SchemaNotFound { .. }), "{error}");
    let error = client.table("shop", "Item").await.unwrap_err();
    assert!(matches!(error, Error::TableNotFound { .. }), "{error}");
    let error = client.table("shop", "order").await.unwrap_err();
    assert!(matches!(error, Error::NoPrimaryKey { .. }), "{error}");
    assert!(!error.is_retryable());
}

#[tokio::test]
async fn names_with_quotes_are_not_sent() {
    let (_, client) = start().await;
    for name in ["it'em", "it\"em", "it`em", "it\\em", ""] {
        assert!(matches!(client.table("shop", name).await, Err(Error::InvalidName { .. })));
        assert!(matches!(client.table_names(name).await, Err(Error::InvalidName { .. })));
    }
}

#[tokio::test]
async fn an_unreachable_service_is_retryable() {
    // Bound but not listening: the port stays ours, and refuses connections.
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let endpoint = format!("http://{}", socket.local_addr().unwrap());

    let client = MetadataClient::new(&endpoint).unwrap();
    let error = client.table("shop", "item").await.unwrap_err();
    assert!(error.is_retryable());
    assert!(error.to_string().contains(&endpoint), "{error}");
}

#[test]
fn a_malformed_address_is_refused() {
    for endpoint in ["", "no scheme", "host:1"] {
        assert!(matches!(MetadataClient::new(endpoint), Err(Error::InvalidEndpoint { .. })));
    }
}
