import bz2
import io

import numpy as np
import tifffile

import gpu_dr as dr


def check_reflections_go_and_particles_stay(images, clean):
    median = np.median(images, axis=0)
    is_reflection = median > np.quantile(median, 0.995)
    assert clean[:, is_reflection].mean() < 0.1 * images[:, is_reflection].mean()
    assert clean[:, is_reflection].mean() < 0.7 * (images - images.min(0))[:, is_reflection].mean()
    heights = images - median
    in_the_flow = median < 1.5 * np.median(median)  # elsewhere a flicker may stand as high
    is_particle = (heights > np.quantile(heights, 0.995)) & in_the_flow
    kept = clean[is_particle] / heights[is_particle]
    assert 0.95 < np.median(kept) < 1.1
    assert np.quantile(kept, 0.01) > 0.8


def test_airfoil(data_dir):
    files = sorted(data_dir.glob("airfoil/*.bz2"))[:18]
    frames = [tifffile.imread(io.BytesIO(bz2.decompress(file.read_bytes()))) for file in files]
    images = np.stack(frames)[:, 60:260, 400:720]
    model = dr.Background().fit(images)
    assert model.n_components_ == 1
    check_reflections_go_and_particles_stay(images, np.asarray(model.transform()))


def test_jet_images(data_dir):
    pairs = dr.load(data_dir / "jet_images", pairs="names", crop="400:920,1100:1392")
    images, clean = np.asarray(pairs), np.asarray(dr.remove_background(pairs))
    for side in (0, 1):
        check_reflections_go_and_particles_stay(images[:, side], clean[:, side])
