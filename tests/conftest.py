import os
from pathlib import Path

import pytest
from hypothesis import settings

os.environ.setdefault("OMP_NUM_THREADS", "1")  # test processes run in parallel
if "SALT_TEST_GPU" not in os.environ:  # many tests compare bytes, and a GPU does not repeat its rounding
    os.environ["CUDA_VISIBLE_DEVICES"] = ""
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=100, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_data():
    """The directory of real recordings and gold pronunciations, which the project does not ship."""
    directory = Path(os.environ.get("SALT_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not directory.is_dir():
        pytest.skip("no real data: set SALT_TEST_DATA to its directory")
    return directory.resolve()


@pytest.fixture(scope="session")
def toy_corpus_directory(tmp_path_factory):
    from toy_corpus import generate_sentences, write_corpus

    return write_corpus(
        tmp_path_factory.mktemp("data") / "장난감 corpus", generate_sentences(40), recorded=24
    )


@pytest.fixture(scope="session")
def tiny_profile(toy_corpus_directory):
    """Return a function that loads the `tiny` profile on the toy corpus, writing under `out`."""
    from toy_corpus import PROJECT

    from saltlib.experiment.profile import load_profile

    def load(out, **overrides):
        settings = {"corpus": str(toy_corpus_directory), "out": str(out), "workers": 1, **overrides}
        return load_profile(PROJECT / "params" / "tiny.yaml", settings)

    return load


@pytest.fixture
def check_golden():
    """Return a function that compares a stage's outputs, by name, with tests/golden/STAGE.json.

    With SALT_RECORD_GOLDEN set, the file is rewritten if the stage's version was raised.
    """
    from saltlib.files import read_json_or_none, write_json
    from saltlib.pipeline.stage_versions import list_upstream_stages, read_stage_table

    def check(stage_name, outputs, **tolerance):
        table = read_stage_table()
        versions = {name: table[name]["version"] for name in list_upstream_stages(stage_name)}
        path = Path(__file__).with_name("golden") / f"{stage_name}.json"
        golden = read_json_or_none(path)
        if "SALT_RECORD_GOLDEN" in os.environ and (not golden or golden["versions"] != versions):
            write_json(path, {"versions": versions, "outputs": outputs})
            return
        assert golden and golden["versions"] == versions, "run `make stages`"
        assert outputs.keys() == golden["outputs"].keys()
        for name, expected in golden["outputs"].items():
            message = f"{name} changed: raise the version of {stage_name} in saltlib/pipeline/stages.json"
            assert outputs[name] == pytest.approx(expected, **tolerance), message

    return check
