"""s3:// paths, against moto's server on this machine."""

import os

import boto3
import pytest
from containers import assert_same_fit, sample
from moto.server import ThreadedMotoServer
from numpy.testing import assert_allclose

import keyrows as kr

FRAME = sample()


@pytest.fixture(scope="module")
def bucket():
    """A function that stores an object, and one that gives the URL of a key."""
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.startswith("AWS_") or name.lower().endswith("_proxy"):
                patch.delenv(name)
        server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
        server.start()
        address = f"127.0.0.1:{server.get_host_and_port()[1]}"
        for name, value in {
            "ACCESS_KEY_ID": "dummy",
            "SECRET_ACCESS_KEY": "dummy",
            "DEFAULT_REGION": "us-east-1",
            "ENDPOINT_URL": f"http://{address}",
            "EC2_METADATA_DISABLED": "true",
            "CONFIG_FILE": os.devnull,
            "SHARED_CREDENTIALS_FILE": os.devnull,
        }.items():
            patch.setenv(f"AWS_{name}", value)
        client = boto3.client("s3", endpoint_url=f"http://{address}")
        client.create_bucket(Bucket="tables")
        options = f"region=us-east-1&scheme=http&endpoint_override={address}"
        yield (
            lambda key, body: client.put_object(Bucket="tables", Key=key, Body=body),
            lambda key: f"s3://dummy:dummy@tables/{key}?{options}",
        )
        server.stop()


def encoded(frame, ending):
    return frame.to_parquet(index=False) if ending == "parquet" else frame.to_csv(index=False)


@pytest.mark.parametrize("ending", ["parquet", "csv"])
@pytest.mark.parametrize("key", ["whole.{0}", "{0}", "{0}/part*.{0}"])
def test_an_object_a_folder_and_a_pattern(bucket, ending, key):
    put, url = bucket
    put(f"whole.{ending}", encoded(FRAME, ending))
    for at in range(2):
        put(f"{ending}/part{at}.{ending}", encoded(FRAME[300 * at : 300 * (at + 1)], ending))
    fit = kr.fit(url(key.format(ending)), "y ~ a + g", 50)
    assert_same_fit(fit, kr.fit(FRAME, "y ~ a + g", 50))
    assert_allclose(fit.selection.table()["b"], FRAME["b"][fit.selection.rows])


@pytest.mark.parametrize("ending", ["parquet", "csv"])
def test_a_changed_object_is_an_error(bucket, ending):
    put, url = bucket
    put(key := f"changing.{ending}", encoded(FRAME, ending))
    picked = kr.select(url(key), 50, formula="~ a")
    put(key, encoded(FRAME[::-1], ending))
    with pytest.raises(kr.DataError, match="data changed"):
        picked.table()


def test_a_delta_table_is_refused(bucket):
    put, url = bucket
    put("delta/k=1/part.parquet", encoded(FRAME, "parquet"))
    put("delta/_delta_log/0.json", "{}")
    for key in ("delta", "delta/k=1"):
        with pytest.raises(kr.FileError, match="scan_delta"):
            kr.fit(url(key), "y ~ a")
