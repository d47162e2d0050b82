import shlex
import subprocess
import sys
import unicodedata

import pytest
from toy_corpus import PROJECT

from saltlib import SaltError
from saltlib.cli import main
from saltlib.experiment.profile import ArmSettings, load_profile, resolve_weight_paths
from saltlib.text.schemes import to_scheme

TINY = PROJECT / "params" / "tiny.yaml"


@pytest.mark.parametrize("path", sorted(PROJECT.glob("params/*.yaml")), ids=lambda path: path.stem)
def test_shipped_profile_is_valid_and_named_after_its_file(path):
    assert load_profile(path).name == path.stem


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"training.stpes": 5}, r"training\.stpes is not a setting \(did you mean steps\?\)"),
        ({"backbone.chanels": 5}, r"backbone\.chanels is not a setting"),
        ({"backbone.weights": "x"}, r"backbone\.weights is not a setting \(there are kind, .*channels"),
        ({"figures": "x"}, r"figures is not a setting \(there are name, "),
        ({"backbone.kind": "os.system"}, "no backbone 'os.system'"),
        ({"sedes": [1]}, "sedes is not a setting"),
        ({"training.steps": 0}, r"training\.steps: .*greater than 0"),
        ({"training.steps": True}, "training: steps cannot be true"),
        ({"training.learning_rate": float("nan")}, r"training\.learning_rate"),
        ({"split.train": "lots"}, r"split\.train: should be all"),
        ({"split.test_parts": 2, "seeds": [0, 2]}, "would read the same part"),
        (
            {"split.test_parts": 2, "arms": ["ipa", {"scheme": "bpe", "seeds": [1]}]},
            "same seeds in every arm",
        ),
        ({"comparisons": [["salt-n", "phoneme", 0.5]]}, r"comparisons\.0\.2: .*less than 0\.1"),
        ({"arms": ["salt-x"]}, r"arms\.0.*salt-x"),
        ({"arms": [{"scheme": {"coda": "ㄴ"}}]}, r"arms\.0\.name is missing"),
        ({"arms": ["phoneme", "Phoneme"]}, "arms: phoneme is listed twice"),
        ({"name": "../elsewhere"}, "name: "),
        ({"g2p": "espeak"}, "g2p.*espeak"),
        ({"name.first": "a"}, r"cannot set name\.first"),
    ],
)
def test_load_profile_names_invalid_setting(overrides, message):
    with pytest.raises(SaltError, match=message):
        load_profile(TINY, overrides)


def test_override_preserves_other_keys_of_group():
    training = load_profile(TINY, {"training": {"steps": 50}, "training.learning_rate": "1e-4"}).training
    assert (training.checkpoint_steps, training.learning_rate) == ([20, 40, 50], 1e-4)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp949", "decomposed"])
def test_load_profile_accepts_common_encodings(tmp_path, encoding):
    text = "name: 실험\r\narms: [{name: 내것, scheme: {coda: ㄴㅇㄹ}}]\r\n"
    saved = unicodedata.normalize("NFD", text).encode() if encoding == "decomposed" else text.encode(encoding)
    (tmp_path / "mine.yaml").write_bytes(saved)
    profile = load_profile(tmp_path / "mine.yaml")
    assert (profile.name, profile.arms[0].name, to_scheme(profile.arms[0].scheme).describe()) == (
        "실험",
        "내것",
        "coda:ㄴㄹㅇ",
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("name: a\nname: b", "name is given twice"),
        ("a: [", "not valid YAML"),
        ("a: !!python/name:os.system", "YAML"),
    ],
)
def test_load_profile_rejects_invalid_yaml(tmp_path, text, message):
    (tmp_path / "bad.yaml").write_text(text)
    with pytest.raises(SaltError, match=message):
        load_profile(tmp_path / "bad.yaml")


def test_profile_rejects_single_sentence_for_prompted_backbone():
    assert load_profile("paper-1h", {"split.test": ["a..b"]}).split.test == ["a..b"]
    for pinned in (["a"], ["a..a"]):
        with pytest.raises(ValueError, match="to prompt each other"):
            load_profile("paper-1h", {"split.test": pinned})


@pytest.mark.slow
def test_run_rejects_typo_before_heavy_imports():
    program = "import sys; from saltlib.cli import main; main(['run', 'tiny', '--set', 'figures=x'])"
    program += "; assert not {'torch', 'pandas', 'scipy', 'matplotlib'} & set(sys.modules)"
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, cwd=PROJECT)
    assert result.returncode == 0 and "figures is not a setting" in result.stderr, result.stderr


def test_resolve_weight_paths_preserves_symlink_name(tmp_path):
    (tmp_path / "0123abcd").touch()
    link = tmp_path / "model.safetensors"
    link.symlink_to(tmp_path / "0123abcd")
    profile = load_profile("paper-1h", {"backbone.weights": link.name, "backbone.variant": "base"})
    assert resolve_weight_paths(profile, tmp_path).backbone.weights == str(link)


def test_stats_resolves_arms_of_profile(tmp_path, capsys):
    profile = "name: mine\narms: [phoneme, {name: nasals, scheme: {coda: ㄴㅁㅇ}}]"
    (tmp_path / "mine.yaml").write_text(profile, "utf-8")
    (tmp_path / "text.txt").write_text("안녕, 마음은 안녕", "utf-8")
    command = ["stats", str(tmp_path / "text.txt"), "--profile", str(tmp_path / "mine.yaml")]
    assert main(command) == 0
    _, phoneme, nasals = capsys.readouterr().out.splitlines()
    assert phoneme.startswith("phoneme,")
    assert main([*command, "--scheme", "nasals", "salt-n"]) == 0
    assert capsys.readouterr().out.splitlines()[1:] == [nasals, nasals.replace("nasals", "salt-n")]


def test_jobs_lists_command_for_each_run(capsys):
    assert main(["jobs", "tiny", "--set", "seeds=[0, 1]", "--out", "내 폴더"]) == 0
    lines = list(map(shlex.split, capsys.readouterr().out.splitlines()))
    assert [(line[4], line[6]) for line in lines] == [
        (arm, seed) for arm in ("phoneme", "salt-n") for seed in "01"
    ]
    assert lines[0] == [
        "saltlib",
        "run",
        "tiny",
        "--arm",
        "phoneme",
        "--seed",
        "0",
        "--out",
        "내 폴더",
        "--set",
        "seeds=[0, 1]",
    ]


@pytest.mark.parametrize(
    "line",
    [
        "backbone: {channels: 1000000000}",
        "backbone: {kind: tacotron2, rnn: 100000}",
        f"seeds: [{2**70}]",
        "training: {steps: 1000000000000, checkpoint_every: 1}",
        "lexicon: &self [*self]",
        "lexicon: " + "[" * 5000,
        "lexicon: [&a0 [x, x]"
        + "".join(f", &a{n + 1} [*a{n}, *a{n}, *a{n}, *a{n}]" for n in range(25))
        + "]",
    ],
    ids=lambda line: line[:30],
)
def test_load_profile_rejects_values_past_limits(tmp_path, line):
    (tmp_path / "big.yaml").write_text(f"name: big\narms: [salt-n]\n{line}\n")
    with pytest.raises(SaltError, match=r"less than|nested more than|aliases expanded"):
        load_profile(tmp_path / "big.yaml")


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (
            {"arms": [{"scheme": "salt-n", "backbone": {"stats": 2}}]},
            r"salt-n.*backbone\.stats is not a setting",
        ),
        ({"arms": [{"scheme": "salt-n", "g2p": "espeak"}]}, "espeak"),
        ({"arms": [{"scheme": "salt-n", "speech": "some"}]}, r"arms\.0\.speech"),
        ({"comparisons": [["salt-n", "salt-c"]]}, "salt-n and salt-c are not two of"),
    ],
)
def test_load_profile_names_invalid_arm(overrides, message):
    with pytest.raises(SaltError, match=message):
        load_profile(TINY, overrides)


@pytest.mark.parametrize(
    ("values", "expected_overrides", "is_scheme_only"),
    [
        ({"seeds": [3]}, {}, True),
        ({"speech": "2min"}, {}, False),
        ({"training": {"steps": 9}}, {"steps": 9}, False),
        ({"backbone": {"channels": 8}, "g2p": "g2pk"}, {"channels": 8, "g2p": "g2pk"}, False),
        ({"start_from": "bundled"}, {"start_from": "bundled"}, False),
        ({"corpus": "other", "speakers": ["a"]}, {"corpus": "other", "speakers": ["a"]}, False),
    ],
)
def test_arm_settings_list_non_scheme_overrides(values, expected_overrides, is_scheme_only):
    arm = ArmSettings.from_dict({"scheme": "salt-n", **values})
    assert arm.non_scheme_overrides == expected_overrides
    assert arm.is_scheme_only == is_scheme_only
