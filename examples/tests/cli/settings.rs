//! Flags, properties and their precedence.

use crate::support::{Shop, Workspace};

#[tokio::test]
async fn the_first_source_with_a_value_wins_key_by_key() {
    let mut work = Workspace::new();
    let named = "\u{feff}pixels.spark.rpc.port = 2\r\npixels.spark.rpc.host=named\r\npixels.spark.delta.delete.mode=\r\n";
    work.write("named.properties", named);
    work.write(
        "home/etc/pixels-spark.properties",
        "pixels.spark.rpc.host=home\npixels.spark.delta.delete.mode=soft\nother=1",
    );
    work.write(
        "home/etc/pixels.properties",
        "metadata.server.host=pixels\nnode.bucket.num=4\npixels.spark.delta.delete.mode=ignore",
    );
    work.set("PIXELS_SPARK_CONFIG", "named.properties");
    work.set("PIXELS_HOME", "home");
    let from = |key: &str, file: &str| format!("(`{key}` in {})", work.path(file).display());
    work.succeed("merge --print-config --rpc-port 1").await.printed(&[
        "rpc-port=1 (--rpc-port)",
        &format!("rpc-host=named {}", from("pixels.spark.rpc.host", "named.properties")),
        &format!(
            "delete-mode=soft {}",
            from("pixels.spark.delta.delete.mode", "home/etc/pixels-spark.properties")
        ),
        // PIXELS_CONFIG takes the place of the file in PIXELS_HOME.
        "metadata-host=localhost (default)",
    ]);

    work.set("PIXELS_CONFIG", "home/etc/pixels.properties");
    work.succeed("merge --print-config")
        .await
        .printed(&["metadata-host=pixels", "node.bucket.num=4"]);
    work.set("PIXELS_SPARK_CONFIG", "missing.properties");
    work.fail("merge --print-config", 2, &["missing.properties", "PIXELS_SPARK_CONFIG"]).await;
}

#[tokio::test]
async fn a_mistake_is_named_with_where_it_was_made() {
    let (mut work, shop) = (Workspace::new(), Shop::start().await);
    for (flag, value) in [
        ("--delete-mode", "sofft"),
        ("--trigger-mode", "twice"),
        ("--trigger-interval", "soon"),
        ("--rpc-port", "70000"),
        ("--buckets", "7-4"),
        ("--buckets", "0-2147483647"),
        ("--auto-create-table", "yes"),
        ("--sink-mode", "hudi"),
        ("--memory-limit", "1kB"),
        ("--benchmark", "tpch"),
        ("--target-path", "hdfs://node/t"),
        ("--metrics-address", "9464"),
        ("--delete-mod", ""),
    ] {
        work.fail(
            &shop.merge(&format!("{flag} {value}")),
            2,
            &[flag, value.split(':').next().unwrap()],
        )
        .await;
    }
    work.fail(&format!("merge {} --table item", shop.flags()), 2, &["--target-path"]).await;
    work.fail(&shop.merge("--tables all"), 2, &["--table", "--tables"]).await;

    work.write("wrong.properties", "pixels.spark.source.max-rows-per-batch=many");
    work.set("PIXELS_SPARK_CONFIG", "wrong.properties");
    work.fail(&shop.merge(""), 2, &["`many`", "max-rows-per-batch", "wrong.properties"]).await;
    assert_eq!(shop.0.poll_count(), 0);
}

#[tokio::test]
async fn secrets_are_never_shown() {
    let work = Workspace::new();
    let store =
        "--storage-option aws_endpoint=http://127.0.0.1:1 --storage-option aws_access_key_id=me";
    for (flags, status) in [
        ("--target-path s3://lake/t --storage-option aws_secret_access_key=hush", 0),
        ("--target-path s3://lake/t --storage-option aws_secret_access_key:hush", 2),
        ("--target-path s3://me:hush@lake/t", 2),
    ] {
        let finished =
            work.fail(&format!("merge --print-config {store} {flags}"), status, &[]).await;
        assert!(!format!("{finished:?}").contains("hush"), "{finished:?}");
    }
}

#[tokio::test]
async fn every_command_has_help() {
    let work = Workspace::new();
    let overview = work.succeed("--help").await.out;
    let listed = overview.lines().skip_while(|line| *line != "Commands:").skip(1);
    let commands: Vec<_> =
        listed.map_while(|line| line.split_whitespace().next()).filter(|&c| c != "help").collect();
    assert!(commands.contains(&"merge") && commands.contains(&"generate"), "{commands:?}");
    for command in commands {
        assert!(work.succeed(&format!("{command} --help")).await.out.contains("Usage:"));
    }
}

#[tokio::test]
async fn a_mistyped_property_draws_a_warning() {
    let mut work = Workspace::new();
    work.write("job.properties", "pixels.spark.rpc.prot=1\npixels.spark.rpc.host=h\nother=1");
    work.set("PIXELS_SPARK_CONFIG", "job.properties");
    let finished =
        work.succeed("merge --print-config").await.logged(&["rpc.prot", "job.properties"]);
    assert_eq!(finished.log.matches("no effect").count(), 1);
}
