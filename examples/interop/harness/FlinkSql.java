// Runs SQL statements on a Flink of its own, and prints the rows of the last, a line for each.

import org.apache.flink.configuration.Configuration;
import org.apache.flink.table.api.EnvironmentSettings;
import org.apache.flink.table.api.TableEnvironment;

public class FlinkSql {
    public static void main(String[] statements) throws Exception {
        var configuration = new Configuration();
        for (String key : new String[] {"rest.bind-address", "jobmanager.bind-host", "taskmanager.bind-host"}) {
            configuration.setString(key, "127.0.0.1");
        }
        configuration.setString("table.dml-sync", "true");
        configuration.setString("parallelism.default", "1");
        var settings = EnvironmentSettings.newInstance().inBatchMode().withConfiguration(configuration);
        var flink = TableEnvironment.create(settings.build());
        for (int at = 0; at < statements.length - 1; at++) {
            flink.executeSql(statements[at]);
        }
        flink.executeSql(statements[statements.length - 1]).collect().forEachRemaining(System.out::println);
        System.exit(0);
    }
}
