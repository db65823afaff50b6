"""Feature maps and their pooling, against networks that are stepped through by hand."""

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.testing import assert_close

from homelearn import HomelearnError
from homelearn.data.images.preprocessing import Preprocessing
from homelearn.models.backbones import ModuleBackbone, SmallBackbone, TimmBackbone
from homelearn.models.encoder import Encoder, EncoderSpec
from homelearn.models.feature_maps import FeatureMap, pool
from homelearn.models.options import EncoderOptions

SIZE = 32
MEAN = 0.4
STD = 0.25
VIT = {"in_chans": 3, "img_size": SIZE, "patch_size": 8, "depth": 4, "embed_dim": 16}


def encoder_of(backbone, bands=3, network=None):
    preprocessing = Preprocessing(SIZE, bands, {}, (MEAN,) * bands, (STD,) * bands)
    encoder = Encoder(EncoderSpec(preprocessing, backbone), network)
    return encoder.eval().requires_grad_(False)


def vit(**fields):
    return TimmBackbone(name="test_vit", arguments=VIT, **fields)


def resnet(**fields):
    return TimmBackbone(name="test_resnet", arguments={"in_chans": 3}, **fields)


def small():
    return SmallBackbone().fitted(3, EncoderOptions(), SIZE)


def vit_by_hand(network, images):
    """After each block: the (N, C, 4, 4) patches, and the class token."""
    patches = network.patch_embed.proj((images - MEAN) / STD).flatten(2).mT
    tokens = torch.cat([network.cls_token.expand(len(images), -1, -1), patches], 1)
    tokens = tokens + network.pos_embed
    outputs = []
    for block in network.blocks:
        tokens = block(tokens)
        normed = network.norm(tokens)
        outputs.append((normed[:, 1:].mT.unflatten(2, (4, 4)), normed[:, 0]))
    return outputs


def resnet_by_hand(network, images):
    """After the stem, and after each stage."""
    stem = network.act1(network.bn1(network.conv1((images - MEAN) / STD)))
    outputs = [stem]
    patches = network.maxpool(stem)
    for stage in (network.layer1, network.layer2, network.layer3, network.layer4):
        patches = stage(patches)
        outputs.append(patches)
    return outputs


def statistics(patches):
    return [patches.mean((2, 3)), patches.amax((2, 3)), patches.std((2, 3), correction=0)]


@pytest.mark.parametrize(("blocks", "expected"), [((1, 3), [0, 2]), ((), [3])])
def test_a_transformer_gives_its_patches_and_its_class_token(blocks, expected):
    encoder = encoder_of(vit(blocks=blocks))
    images = torch.rand(2, 3, SIZE, SIZE)
    by_hand = vit_by_hand(encoder.backbone, images)
    for feature_map, index in zip(encoder.feature_maps(images), expected, strict=True):
        patches, token = by_hand[index]
        assert_close(feature_map.patches, patches, atol=1e-4, rtol=0)
        assert_close(feature_map.class_token, token, atol=1e-4, rtol=0)


@pytest.mark.parametrize(("blocks", "expected"), [((1, 3), [0, 2]), ((), [4])])
def test_a_resnet_gives_its_stages_on_the_enlarged_image(blocks, expected):
    encoder = encoder_of(resnet(blocks=blocks, enlarge=2))
    images = torch.rand(2, 3, SIZE, SIZE)
    enlarged = images.repeat_interleave(2, 2).repeat_interleave(2, 3)
    by_hand = resnet_by_hand(encoder.backbone, enlarged)
    for feature_map, index in zip(encoder.feature_maps(images), expected, strict=True):
        assert_close(feature_map.patches, by_hand[index])
        assert feature_map.class_token is None


def test_the_small_encoder_gives_the_map_that_it_pools():
    encoder = encoder_of(small())
    images = torch.rand(2, 3, SIZE, SIZE)
    (feature_map,) = encoder.feature_maps(images)
    assert feature_map.patches.shape == (2, 256, 2, 2)
    assert_close(encoder.backbone.forward_head(feature_map.patches), encoder(images))


@pytest.mark.parametrize("backbone", [vit, resnet])
def test_groups_of_bands_are_joined_along_the_channels(backbone):
    grouped = encoder_of(backbone(blocks=(2, 3), band_groups=2), bands=5)
    plain = encoder_of(backbone(blocks=(2, 3)), network=grouped.backbone)
    images = torch.rand(3, 5, SIZE, SIZE)
    groups = [images[:, [0, 1, 2]], images[:, [3, 4, 4]]]
    for index, joined in enumerate(grouped.feature_maps(images)):
        apart = [plain.feature_maps(group)[index] for group in groups]
        assert_close(joined.patches, torch.cat([one.patches for one in apart], 1))
        if backbone is vit:
            assert_close(joined.class_token, torch.cat([one.class_token for one in apart], 1))
    assert_close(grouped.pooled(images), torch.cat([plain.pooled(group) for group in groups], 1))


def test_pooling_takes_any_token_and_the_mean_maximum_and_deviation_of_each_block():
    images = torch.rand(2, 3, SIZE, SIZE)
    encoder = encoder_of(vit(blocks=(3, 4)))
    expected = []
    for patches, token in vit_by_hand(encoder.backbone, images)[2:]:
        expected += [token, *statistics(patches)]
    assert_close(encoder.pooled(images), torch.cat(expected, 1), atol=1e-4, rtol=0)

    encoder = encoder_of(resnet(blocks=(2,)))
    expected = statistics(resnet_by_hand(encoder.backbone, images)[1])
    assert_close(encoder.pooled(images), torch.cat(expected, 1))


def test_the_middle_is_pooled_in_a_gaussian_window():
    patches = torch.rand(2, 3, 5, 5)
    bell = torch.tensor([-0.4, -0.2, 0, 0.2, 0.4]).square().div(-2 * 0.2**2).exp()
    window = bell.outer(bell) / bell.sum() ** 2
    mean = (patches * window).sum((2, 3))
    deviation = ((patches**2 * window).sum((2, 3)) - mean**2).sqrt()
    assert_close(pool([FeatureMap(patches)], 0.2)[:, 9:], torch.cat([mean, deviation], 1))


@pytest.mark.parametrize("backbone", [resnet(blocks=(2,)), small()], ids=["resnet", "small"])
@pytest.mark.parametrize(("row", "column"), [(0, 0), (0, -1), (-1, 0), (-1, -1)])
def test_a_changed_corner_changes_that_corner_of_a_convolutional_map(backbone, row, column):
    images = torch.rand(1, 3, 128, 128).repeat(2, 1, 1, 1)
    ends = {0: slice(None, 16), -1: slice(-16, None)}
    images[1, :, ends[row], ends[column]] += 1
    (feature_map,) = encoder_of(backbone).feature_maps(images)
    change = (feature_map.patches[1] - feature_map.patches[0]).norm(dim=0)
    for corner in ((0, 0), (0, -1), (-1, 0), (-1, -1)):
        assert (change[corner] > 1e-3 * change.max()) == (corner == (row, column))


class Mapping(nn.Conv2d):
    def forward_features(self, images):
        return super().forward(images)


class Pooling(nn.Conv2d):
    def forward_features(self, images):
        return super().forward(images).mean((2, 3))


def test_a_users_module_offers_maps_through_forward_features():
    network = Mapping(3, 4, 3)
    images = torch.rand(2, 3, SIZE, SIZE)
    (feature_map,) = encoder_of(ModuleBackbone(), network=network).feature_maps(images)
    expected = F.conv2d((images - MEAN) / STD, network.weight, network.bias)
    assert_close(feature_map.patches, expected)


@pytest.mark.parametrize("kind", [nn.Conv2d, Pooling])
def test_a_users_module_without_maps_is_told_what_it_needs(kind):
    encoder = encoder_of(ModuleBackbone(), network=kind(3, 4, 3))
    with pytest.raises(HomelearnError, match=f"{kind.__name__} offers no .*forward_features"):
        encoder.feature_maps(torch.rand(2, 3, SIZE, SIZE))
