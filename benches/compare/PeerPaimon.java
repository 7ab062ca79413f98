import java.io.File;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.StringJoiner;
import org.apache.paimon.catalog.Catalog;
import org.apache.paimon.catalog.CatalogContext;
import org.apache.paimon.catalog.CatalogFactory;
import org.apache.paimon.catalog.Identifier;
import org.apache.paimon.data.BinaryString;
import org.apache.paimon.data.InternalRow;
import org.apache.paimon.disk.IOManager;
import org.apache.paimon.format.FileFormat;
import org.apache.paimon.format.FormatReaderContext;
import org.apache.paimon.format.FormatWriter;
import org.apache.paimon.fs.Path;
import org.apache.paimon.fs.PositionOutputStream;
import org.apache.paimon.fs.local.LocalFileIO;
import org.apache.paimon.options.Options;
import org.apache.paimon.reader.RecordReader;
import org.apache.paimon.schema.Schema;
import org.apache.paimon.table.Table;
import org.apache.paimon.table.sink.StreamTableCommit;
import org.apache.paimon.table.sink.StreamTableWrite;
import org.apache.paimon.table.sink.StreamWriteBuilder;
import org.apache.paimon.table.source.ReadBuilder;
import org.apache.paimon.table.source.Split;
import org.apache.paimon.types.DataTypes;
import org.apache.paimon.types.RowKind;
import org.apache.paimon.types.RowType;
import org.apache.paimon.utils.CloseableIterator;
import org.apache.paimon.utils.ProjectedRow;

/**
 * Keeps `savingaccount` in Paimon with deletion vectors, and prints the seconds of each commit and
 * scan.
 *
 * <p>PeerPaimon.java FOLDER ROWS_OUT KEY SCANS BASE_FOLDER CHANGE_FILE...
 */
public class PeerPaimon {
    static final RowType CHANGE =
            RowType.builder()
                    .field("accountID", DataTypes.INT())
                    .field("userID", DataTypes.INT())
                    .field("balance", DataTypes.FLOAT())
                    .field("Isblocked", DataTypes.INT())
                    .field("ts", DataTypes.TIMESTAMP_WITH_LOCAL_TIME_ZONE(6))
                    .field("freshness_ts", DataTypes.TIMESTAMP_WITH_LOCAL_TIME_ZONE(6))
                    .field("op", DataTypes.STRING())
                    .build();
    static final int OP = CHANGE.getFieldIndex("op");
    static final RowType ROW = new RowType(CHANGE.getFields().subList(0, OP));
    static final BinaryString DELETE = BinaryString.fromString("DELETE");
    static final FileFormat PARQUET = FileFormat.fromIdentifier("parquet", new Options());
    static final LocalFileIO DISK = LocalFileIO.create();

    record Answer(long rows, double total) {
        Answer plus(Answer other) {
            return new Answer(rows + other.rows, total + other.total);
        }
    }

    public static void main(String[] args) throws Exception {
        String folder = args[0];
        Table table = create(folder, args[2]);
        StreamWriteBuilder builder = table.newStreamWriteBuilder();
        StringJoiner commits = new StringJoiner(",");
        try (IOManager spill = IOManager.create(folder);
                StreamTableWrite write = builder.newWrite();
                StreamTableCommit commit = builder.newCommit()) {
            write.withIOManager(spill);
            File[] base = new File(args[4]).listFiles();
            Arrays.sort(base);
            for (File file : base) {
                load(write, file);
            }
            // Readers see new rows only once a compaction has looked up the old ones, so each
            // commit waits for it.
            commit.commit(0, write.prepareCommit(true, 0));
            for (int at = 5; at < args.length; at++) {
                long started = System.nanoTime();
                apply(write, new File(args[at]));
                commit.commit(at, write.prepareCommit(true, at));
                commits.add(secondsSince(started));
            }
        }
        StringJoiner scans = new StringJoiner(",");
        Answer answer = null;
        for (int left = Integer.parseInt(args[3]); left > 0; left--) {
            long started = System.nanoTime();
            answer = scan(table);
            scans.add(secondsSince(started));
        }
        export(table, args[1]);
        System.out.println("seconds=" + commits + " scan_seconds=" + scans);
        System.out.println("scan_rows=" + answer.rows + " scan_total=" + answer.total);
    }

    static Table create(String folder, String key) throws Exception {
        Schema.Builder schema =
                Schema.newBuilder()
                        .primaryKey(key)
                        .option("bucket", "" + Runtime.getRuntime().availableProcessors())
                        .option("deletion-vectors.enabled", "true");
        ROW.getFields().forEach(field -> schema.column(field.name(), field.type()));
        Identifier name = Identifier.create("lake", "t");
        try (Catalog catalog =
                CatalogFactory.createCatalog(CatalogContext.create(new Path(folder)))) {
            catalog.createDatabase(name.getDatabaseName(), false);
            catalog.createTable(name, schema.build(), false);
            return catalog.getTable(name);
        }
    }

    static void load(StreamTableWrite write, File file) throws Exception {
        try (CloseableIterator<InternalRow> rows = read(file, ROW)) {
            while (rows.hasNext()) {
                write.write(rows.next());
            }
        }
    }

    static void apply(StreamTableWrite write, File file) throws Exception {
        ProjectedRow row = ProjectedRow.from(ROW, CHANGE);
        try (CloseableIterator<InternalRow> changes = read(file, CHANGE)) {
            while (changes.hasNext()) {
                InternalRow change = changes.next();
                boolean deletes = change.getString(OP).equals(DELETE);
                change.setRowKind(deletes ? RowKind.DELETE : RowKind.INSERT);
                write.write(row.replaceRow(change));
            }
        }
    }

    static CloseableIterator<InternalRow> read(File file, RowType type) throws IOException {
        var context = new FormatReaderContext(DISK, new Path(file.getPath()), file.length());
        var readers = PARQUET.createReaderFactory(type, type, new ArrayList<>());
        return readers.createReader(context).toCloseableIterator();
    }

    /** Counts the rows and totals their balances, on every core as DuckDB does. */
    static Answer scan(Table table) {
        ReadBuilder read = table.newReadBuilder().withReadType(ROW.project("balance"));
        return read.newScan().plan().splits().parallelStream()
                .map(split -> scan(read, split))
                .reduce(new Answer(0, 0), Answer::plus);
    }

    static Answer scan(ReadBuilder read, Split split) {
        long rows = 0;
        double total = 0;
        try (RecordReader<InternalRow> reader = read.newRead().createReader(split)) {
            for (var batch = reader.readBatch(); batch != null; batch = reader.readBatch()) {
                for (InternalRow row = batch.next(); row != null; row = batch.next()) {
                    rows++;
                    total += row.isNullAt(0) ? 0 : row.getFloat(0);
                }
                batch.releaseBatch();
            }
        } catch (IOException error) {
            throw new UncheckedIOException(error);
        }
        return new Answer(rows, total);
    }

    static void export(Table table, String file) throws Exception {
        ReadBuilder read = table.newReadBuilder();
        try (PositionOutputStream out = DISK.newOutputStream(new Path(file), false);
                FormatWriter writer = PARQUET.createWriterFactory(ROW).create(out, "zstd");
                CloseableIterator<InternalRow> rows =
                        read.newRead().createReader(read.newScan().plan()).toCloseableIterator()) {
            while (rows.hasNext()) {
                writer.addElement(rows.next());
            }
        }
    }

    static String secondsSince(long started) {
        return Double.toString((System.nanoTime() - started) / 1e9);
    }
}
