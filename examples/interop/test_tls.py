"""Both Pixels clients over TLS, against OpenSSL."""

import pytest

from compare import process
from compare.simulator import DATABASE
from harness.stream import serving
from harness.tls import new_certificate, tls_front


@pytest.mark.parametrize("fault", [None, "not trusted", "for another host"])
def test_merge_takes_only_a_trusted_certificate_for_its_host(product, fault):
    host = "127.0.0.2" if fault == "for another host" else "127.0.0.1"
    certificate, key = new_certificate(product, host)
    trusted = new_certificate(product, host)[0] if fault == "not trusted" else certificate
    product.variables = {"SSL_CERT_FILE": str(trusted)}
    serve = process.flags(tables="savingaccount", rows=10, changes=10)
    with serving(product, serve) as (_, source):
        plain = dict(zip(source[::2], source[1::2], strict=True))
        with (
            tls_front(int(plain["--rpc-port"]), certificate, key) as rpc_port,
            tls_front(int(plain["--metadata-port"]), certificate, key) as metadata_port,
        ):
            flags = process.flags(
                rpc_host="https://127.0.0.1",
                rpc_port=rpc_port,
                metadata_host="https://127.0.0.1",
                metadata_port=metadata_port,
                database=DATABASE,
                table="savingaccount",
                target_path=product.new_path("table"),
                trigger_mode="available-now",
                give_up_after="1s" if fault else "1m",
            )
            done = product.run("merge", *flags, status=1 if fault else 0)
    if fault:
        assert "invalid peer certificate" in done.stderr
    else:
        assert "changes=10" in done.stdout.splitlines()
