import pytest
import torch

from saltlib import SaltError
from saltlib.models.backbone import Backbone, Request
from saltlib.models.f5.settings import F5Settings
from saltlib.models.small.settings import SmallVoiceSettings


class MemoryLimitedBackbone(Backbone):
    def __init__(self, max_batch_size):
        super().__init__()
        self.max_batch_size = max_batch_size

    def losses(self, batch):
        return {}

    def synthesize(self, requests):
        if len(requests) > self.max_batch_size:
            raise torch.OutOfMemoryError
        return [torch.zeros(request.syllables, 100) for request in requests]


def test_synthesize_chunks_halves_batch_when_out_of_memory():
    requests = [Request([], syllable_count) for syllable_count in range(1, 12)]
    chunks = MemoryLimitedBackbone(3).synthesize_chunks(requests)
    assert [len(mel) for [(mel, _)] in chunks] == list(range(1, 12))
    with pytest.raises(SaltError, match="one sentence ran out of GPU memory"):
        list(MemoryLimitedBackbone(0).synthesize_chunks(requests))


@pytest.mark.parametrize(
    ("settings", "nominal", "without_hardware"),
    [
        (SmallVoiceSettings(), "float32", "float32"),
        (SmallVoiceSettings(bfloat16=True), "bfloat16", "float32"),
        (F5Settings(kind="f5"), "bfloat16", "float32"),
        (F5Settings(kind="f5", precision="float32"), "float32", "float32"),
        (F5Settings(kind="f5", precision="bfloat16"), "bfloat16", "bfloat16"),
    ],
)
def test_resolve_precision_depends_on_hardware(monkeypatch, settings, nominal, without_hardware):
    monkeypatch.setattr("saltlib.devices.has_bfloat16", lambda device: True)
    assert settings.resolve_precision() == settings.nominal_precision == nominal
    monkeypatch.setattr("saltlib.devices.has_bfloat16", lambda device: False)
    assert settings.resolve_precision() == without_hardware


def test_f5_synthesis_key_holds_resolved_precision(monkeypatch):
    precisions = []
    for device, has_bfloat16 in [("cuda", True), ("cpu", True), ("cpu", False)]:
        monkeypatch.setattr("saltlib.devices.get_device", lambda device=device: torch.device(device))
        monkeypatch.setattr("saltlib.devices.has_bfloat16", lambda _, result=has_bfloat16: result)
        precisions.append(F5Settings(kind="f5").get_synthesis_key_fields()["sampling_precision"])
    assert precisions == ["auto", "bfloat16", "float32"]
