"""What a run stores: damage to it is found, and nothing outlives what it was made from."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from images import stripe_array

import homelearn
from homelearn.data.images import decode
from homelearn.embeddings import store

IMAGES = stripe_array(24, seed=5)


def test_any_damage_to_the_stores_head_is_repaired(own):
    expected = homelearn.embed(own, IMAGES).embeddings
    (file,) = own.store_folder.glob("trained-*.sqlite")
    content = file.read_bytes()
    start = content.index(b"CREATE TABLE rows")
    for at in [*range(16, 100, 12), *range(start - 16, start + 64, 5)]:
        for byte in (b"\xc1", b"x"):
            file.write_bytes(content[:at] + byte + content[at + 1 :])
            assert np.allclose(homelearn.embed(own, IMAGES).embeddings, expected, atol=1e-4)


def test_another_decoder_does_not_use_the_old_rows(own, monkeypatch):
    homelearn.embed(own, IMAGES)
    before = set(own.store_folder.glob("trained-*"))
    monkeypatch.setattr(store, "decoder_identity", lambda: [*decode.decoder_identity(), "newer"])
    homelearn.embed(own, IMAGES)
    assert not before & set(own.store_folder.glob("trained-*"))


def test_a_coder_is_shared_by_commands_at_once_and_follows_the_weights(own, caplog):
    with ThreadPoolExecutor(2) as pool, own.claimed():
        first, second = pool.map(lambda n: homelearn.embed(own, IMAGES[:n], bits=8), (24, 20))
    assert np.array_equal(first.codes[:20], second.codes)
    coder = (file := own.path / "coder-home-8.safetensors").read_bytes()
    own.write_weights(own.weights(initial=True), own.saved_step())
    homelearn.embed(own, IMAGES, bits=8)
    assert (file.read_bytes() != coder, "earlier weights" in caplog.text) == (True, True)


def test_a_checkpoint_with_one_wrong_byte_is_named(own):
    own.write_checkpoint({"weights": own.weights()})
    content = bytearray(own.checkpoint_file.read_bytes())
    content[len(content) // 2] ^= 1
    own.checkpoint_file.write_bytes(content)
    with pytest.raises(homelearn.HomelearnError, match=r"checkpoint\.pt is damaged"):
        own.checkpoint()
